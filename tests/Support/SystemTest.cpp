// Threads, processes, libraries and the environment.
#include <algorithm>
#include <atomic>

#include "Common/Assertions.h"
#include "Common/ScopedVariable.h"
#include "Support/DynamicLibrary.h"
#include "Support/Parallel.h"
#include "Support/Process.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

TEST(Parallel, VisitsEachIndexOnce) {
  std::vector<std::atomic<int>> visits(1000);
  parallel_for(visits.size(), [&](std::size_t index) { ++visits.at(index); });
  EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), 1000);
}

TEST(Parallel, PassesOnAnException) {
  EXPECT_TRUE(refuses("seven", [] {
    parallel_for(100, [](std::size_t index) {
      if (index == 7)
        throw Error(ErrorKind::InvalidInput, "seven");
    });
  }));
}

TEST(Process, GivesStatusAndBothStreams) {
  const ProcessResult result = run_process({"sh", "-c", "echo \"$0\"; echo complaint >&2; exit 3", "$HOME *"});
  EXPECT_EQ(result.status, 3);
  EXPECT_EQ(result.output, "$HOME *\n");
  EXPECT_EQ(result.errors, "complaint\n");
}

TEST(Process, SaysWhyAProgramDied) {
  const ProcessResult result = run_process({"sh", "-c", "kill -KILL $$"});
  EXPECT_LT(result.status, 0);
  EXPECT_TRUE(contains(result.errors, "Killed"));
}

TEST(Process, GetsNoInputAndAFolderOfItsOwn) {
  const ProcessResult result = run_process({"sh", "-c", "readlink /proc/self/fd/0; test -d $TMPDIR && printf $TMPDIR"});
  const std::vector<std::string> lines = split(result.output, '\n');
  EXPECT_EQ(lines.at(0), "/dev/null");
  EXPECT_TRUE(lines.at(1).starts_with('/'));
  EXPECT_FALSE(std::filesystem::exists(lines.at(1)));
}

TEST(Process, NamesAMissingProgram) {
  EXPECT_TRUE(fails(ErrorKind::Unavailable, "/missing/program", [] { run_process({"/missing/program"}); }));
}

TEST(Process, SearchesOnlyAbsoluteFolders) {
  const ScopedVariable path("PATH", ".:/bin::relative");
  EXPECT_EQ(search_path(), std::vector<std::filesystem::path>{"/bin"});
  EXPECT_EQ(find_program("sh"), "/bin/sh");
  EXPECT_EQ(find_program("sh", {}), std::nullopt);
}

TEST(DynamicLibrary, BindsFunctionsAndNamesWhatIsMissing) {
  std::string why;
  EXPECT_FALSE(DynamicLibrary::open("/missing/library.so", why));
  EXPECT_TRUE(contains(why, "/missing/library.so"));

  const DynamicLibrary library = DynamicLibrary::open("libm.so.6", why).value();
  double (*function)(double) = nullptr;
  library.bind(function, "sqrt");
  EXPECT_EQ(function(9), 3);
  EXPECT_TRUE(fails(ErrorKind::Unavailable, "no_such_symbol", [&] { library.bind(function, "no_such_symbol"); }));
}

TEST(Environment, EmptyCountsAsUnset) {
  const ScopedVariable empty("MOEGEN_TEST_VARIABLE", "");
  EXPECT_EQ(environment("MOEGEN_TEST_VARIABLE"), std::nullopt);
}

TEST(Environment, WarnsOnceForEachTopic) {
  testing::internal::CaptureStderr();
  warn_once("test topic", "first");
  warn_once("test topic", "second");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "moe-gen: warning: first\n");
}

} // namespace
} // namespace moegen::test
