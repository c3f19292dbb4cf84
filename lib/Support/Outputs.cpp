#include "Support/Outputs.h"

#include <span>
#include <sys/stat.h>
#include <unistd.h>

#include "Support/Descriptor.h"
#include "Support/Errors.h"

namespace fs = std::filesystem;

namespace moegen {
namespace {

constexpr int kMostLinks = 40; // as in Linux

std::span<const OutputFile> reserved;

// A device or a pipe holds nothing that could be lost.
bool is_same_file(const fs::path &one, const fs::path &other) {
  std::error_code missing;
  if (fs::exists(one, missing))
    return fs::is_regular_file(one, missing) && fs::equivalent(one, other, missing);
  const fs::path first = destination_of(one);
  const fs::path second = destination_of(other);
  return first.filename() == second.filename() && fs::equivalent(first.parent_path(), second.parent_path(), missing);
}

} // namespace

bool is_standard_output(const fs::path &path) {
  struct stat named = {};
  struct stat output = {};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(STDOUT_FILENO, &output) == 0 && named.st_dev == output.st_dev &&
         named.st_ino == output.st_ino;
}

fs::path destination_of(const fs::path &path) {
  std::error_code failure;
  fs::path last = fs::absolute(path, failure);
  // weakly_canonical() stops at a link to a file that does not exist yet.
  for (int links = 0; links < kMostLinks && fs::is_symlink(last, failure) && !fs::exists(last, failure); ++links)
    last = last.parent_path() / fs::read_symlink(last, failure);
  const fs::path folder = fs::canonical(last.parent_path(), failure);
  if (!failure)
    last = fs::weakly_canonical(folder / last.filename(), failure);
  if (failure)
    refuse("cannot write ", path.string(), ": ", failure.message());
  return last;
}

void check_not_protected(const fs::path &path) {
  constexpr fs::perms kWriteBits = fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
  std::error_code missing;
  if ((fs::symlink_status(path, missing).permissions() & kWriteBits) == fs::perms::none)
    refuse("cannot write ", path.string(), ": it is write-protected");
}

void check_writable(const fs::path &path) {
  std::error_code missing;
  if (fs::is_other(path, missing) || is_standard_output(path))
    return;
  const fs::path file = destination_of(path);
  if (fs::is_directory(file, missing))
    refuse("cannot write ", path.string(), ": it is a folder");
  check_not_protected(file);
  if (::access(file.c_str(), W_OK) != 0 && errno != ENOENT)
    refuse("cannot write ", path.string(), ": ", last_failure());
  if (::access(file.parent_path().c_str(), W_OK) != 0)
    refuse("cannot write ", path.string(), " in its folder: ", last_failure());
}

ReservedOutputs::ReservedOutputs(std::vector<OutputFile> files) : files_(std::move(files)) {
  for (std::size_t i = 0; i < files_.size(); ++i) {
    check_writable(files_[i].path);
    for (const OutputFile &earlier : std::span(files_).first(i))
      if (is_same_file(earlier.path, files_[i].path))
        refuse(earlier.flag, " and ", files_[i].flag, " name the same file, ", earlier.path.string());
  }
  reserved = files_;
}

ReservedOutputs::~ReservedOutputs() { reserved = {}; }

void ReservedOutputs::check_input(const fs::path &path) {
  std::error_code missing;
  for (const OutputFile &output : reserved)
    if (fs::exists(path, missing) && is_same_file(path, output.path))
      refuse(output.flag, ' ', output.path.string(), " is the same file as the input ", path.string(),
             ", which would be lost");
}

} // namespace moegen
