#include "Support/Files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

#include "Support/Descriptor.h"
#include "Support/Draft.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Outputs.h"

namespace fs = std::filesystem;

namespace moegen {
namespace {

void append_utf8(std::string &text, char32_t letter) {
  constexpr std::array<char32_t, 3> kLimits = {0x80, 0x800, 0x10000};
  constexpr std::array<char32_t, 4> kLeads = {0x00, 0xc0, 0xe0, 0xf0};
  const auto extra = std::ranges::upper_bound(kLimits, letter) - kLimits.begin();
  text += static_cast<char>(kLeads[extra] | letter >> (6 * extra));
  for (auto i = extra - 1; i >= 0; --i)
    text += static_cast<char>(0x80 | (letter >> (6 * i) & 0x3f));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) -> char32_t {
    return static_cast<unsigned char>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
           static_cast<unsigned char>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t letter = unit(at);
    if (letter >> 10 == 0xd800 >> 10 && at + 3 < bytes.size()) {
      at += 2;
      letter = 0x10000 + ((letter & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(text, letter);
  }
  return text;
}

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
  // With no byte-order mark, the zero byte of a first letter in ASCII gives UTF-16 away.
  if (text.starts_with("\xfe\xff") || (text.size() > 1 && text[0] == '\0'))
    text = from_utf16(text, true);
  else if (text.starts_with("\xff\xfe") || (text.size() > 1 && text[1] == '\0'))
    text = from_utf16(text, false);
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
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
