#include "Support/Files.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

#include "Support/Descriptor.h"
#include "Support/Draft.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Outputs.h"

namespace fs = std::filesystem;

namespace moegen {
namespace {

struct TextSink {
  using Ch = char;
  void Put(char byte) { text += byte; } // NOLINT(readability-identifier-naming): RapidJSON's name
  std::string text;
};

std::vector<fs::path> list(const fs::path &folder, std::error_code &failure) {
  std::vector<fs::path> paths;
  for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end; entry.increment(failure))
    paths.push_back(entry->path());
  std::ranges::sort(paths);
  return paths;
}

} // namespace

std::string read_file(const fs::path &path, std::size_t most_bytes) {
  ReservedOutputs::check_input(path);
  const Descriptor file(path, O_RDONLY);
  struct stat status = {};
  if (!file.is_open() || ::fstat(file.number(), &status) != 0)
    refuse("cannot read ", path.string(), ": ", last_failure());
  const auto check_size = [&](std::size_t size) {
    if (size > most_bytes)
      refuse(path.string(), " is larger than the limit of ", most_bytes >> 20, " MiB");
  };
  check_size(status.st_size);

  std::string bytes;
  bytes.reserve(status.st_size);
  std::vector<char> buffer(std::size_t{64} << 10);
  while (true) {
    const ssize_t count = ::read(file.number(), buffer.data(), buffer.size());
    if (count == 0)
      return bytes;
    if (count < 0 && errno != EINTR)
      refuse("cannot read ", path.string(), ": ", last_failure());
    bytes.append(buffer.data(), std::max<ssize_t>(count, 0));
    check_size(bytes.size());
  }
}

std::string read_text_file(const fs::path &path) { return as_utf8(read_file(path, kLongestTextFile)); }

std::string as_utf8(std::string text) {
  const std::size_t size = text.size();
  text.append(4, ' '); // the stream reads up to four bytes ahead
  rapidjson::MemoryStream bytes(text.data(), text.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> units(bytes);
  if (units.GetType() == rapidjson::kUTF8) // left unchecked: labels and comments may be in any 8-bit encoding
    return text.erase(size).substr(bytes.Tell() - 1);
  TextSink utf8;
  while (bytes.Tell() <= size)
    if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(units, utf8))
      utf8.Put('\0'); // which readers take as a sign of a file that is not text
  return std::move(utf8.text);
}

void write_file(const fs::path &path, std::string_view bytes) {
  std::error_code missing;
  // Opened anew, a file would have an offset of its own, and what is printed later would overwrite this.
  if (is_standard_output(path)) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() || std::fflush(stdout) != 0)
      refuse("cannot write ", path.string(), ": ", last_failure());
    return;
  }
  if (fs::is_other(path, missing)) {
    const Descriptor device(path, O_WRONLY);
    if (!device.is_open() || !device.write(bytes))
      refuse("cannot write ", path.string(), ": ", last_failure());
    return;
  }
  check_writable(path);
  Draft draft(destination_of(path), bytes);
  draft.keep_permissions();
  draft.commit();
}

int remove_files(const fs::path &folder, std::string_view extension) {
  int count = 0;
  for (const fs::path &path : list_folder(folder)) {
    std::error_code failure;
    if (path.extension() == extension && fs::remove(path, failure))
      ++count;
    if (failure)
      refuse("cannot remove ", path.string(), ": ", failure.message());
  }
  return count;
}

void make_folders(const fs::path &folder) {
  fs::path made;
  for (const fs::path &part : folder) {
    made /= part;
    if (::access(made.c_str(), F_OK) != 0 && ::mkdir(made.c_str(), 0755) != 0 && errno != EEXIST)
      refuse("cannot make the folder ", made.string(), ": ", last_failure());
  }
}

std::vector<fs::path> list_folder(const fs::path &folder) {
  std::error_code ignored;
  return list(folder, ignored);
}

std::vector<fs::path> list_whole_folder(const fs::path &folder) {
  std::error_code failure;
  std::vector<fs::path> paths = list(folder, failure);
  if (failure && !is_absent(folder))
    refuse("cannot read ", folder.string(), ": ", failure.message());
  return paths;
}

bool is_absent(const fs::path &path) {
  struct stat status = {};
  return ::lstat(path.c_str(), &status) != 0 && errno == ENOENT;
}

TemporaryFolder::TemporaryFolder() {
  const fs::path parent = fs::absolute(environment("TMPDIR").value_or("/tmp"));
  std::string name = parent / "moe-gen-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr)
    fail(ErrorKind::Unavailable, "cannot make a folder in ", parent.string(), ": ", last_failure(), "; set TMPDIR");
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

} // namespace moegen
