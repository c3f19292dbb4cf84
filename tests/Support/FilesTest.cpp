#include "Support/Files.h"

#include <csignal>
#include <sys/resource.h>

#include "Common/Assertions.h"

namespace moegen::test {
namespace {

namespace fs = std::filesystem;
using namespace std::literals;

class Files : public testing::Test {
protected:
  const TemporaryFolder folder;
  const fs::path file = folder / "file";
};

TEST_F(Files, WriteReplacesAndLeavesNoDraft) {
  write_file(file, "a longer text");
  write_file(file, "a\0b"sv);
  EXPECT_EQ(read_file(file, 3), "a\0b"sv);
  EXPECT_EQ(list_folder(folder.path()), std::vector{file});
}

TEST_F(Files, AFullDiskLeavesTheOldFile) {
  write_file(file, "old");
  rlimit usual = {};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tiny = {10, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &tiny);
  const auto refused = refuses(file.string(), [&] { write_file(file, std::string(100, 'x')); });
  ::setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_TRUE(refused);
  EXPECT_EQ(read_text_file(file), "old");
  EXPECT_EQ(list_folder(folder.path()), std::vector{file});
}

TEST_F(Files, WriteGoesThroughALink) {
  write_file(file, "old");
  fs::create_symlink(file, folder / "link");
  write_file(folder / "link", "new");
  EXPECT_EQ(read_text_file(file), "new");
}

TEST_F(Files, ReadRefusesByName) {
  EXPECT_TRUE(refuses(file.string(), [&] { read_file(file, 10); }));
  EXPECT_TRUE(refuses("Is a directory", [&] { read_text_file(folder.path()); }));
  write_file(file, "four");
  EXPECT_TRUE(refuses("larger than the limit", [&] { read_file(file, 3); }));
}

TEST_F(Files, TextIsReadInEachEncoding) {
  for (const std::string_view bytes :
       {"\xef\xbb\xbf{\xc3\xa9"sv, "\xff\xfe{\0\xe9\0"sv, "\xfe\xff\0{\0\xe9"sv, "{\0\xe9\0"sv}) {
    write_file(file, bytes);
    EXPECT_EQ(read_text_file(file), "{\xc3\xa9");
  }
}

TEST(AsUtf8, KeepsTheFirstAndTheLastLetter) {
  EXPECT_EQ(as_utf8(""), "");
  EXPECT_EQ(as_utf8("7"), "7");
  EXPECT_EQ(as_utf8("\xef\xbb\xbf"), "");
  EXPECT_EQ(as_utf8("\xff\xfe"), "");
  EXPECT_EQ(as_utf8("\xff\xfe{\0\x3d\xd8\x00\xde"s), "{\xf0\x9f\x98\x80");
  EXPECT_EQ(as_utf8("\xff\xfe\0\0{\0\0\0\xe9\0\0\0"s), "{\xc3\xa9"); // UTF-32
}

TEST(AsUtf8, LeavesOtherBytesAloneAndMarksBrokenUtf16) {
  EXPECT_EQ(as_utf8("caf\xe9,12"), "caf\xe9,12");
  EXPECT_EQ(as_utf8("\xff\xfe{\0\x00\xde}\0"s), "{\0}"s);
}

TEST(TemporaryFolder, GoesWithItsContents) {
  fs::path inner;
  {
    const TemporaryFolder folder;
    inner = folder / "a/b";
    make_folders(inner);
    ASSERT_TRUE(fs::is_directory(inner));
  }
  EXPECT_FALSE(fs::exists(inner.parent_path().parent_path()));
}

} // namespace
} // namespace moegen::test
