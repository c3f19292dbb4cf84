#include "Support/Draft.h"

#include <chrono>
#include <cstdio>
#include <random>

#include "Support/Descriptor.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Support/Outputs.h"

namespace fs = std::filesystem;

namespace moegen {
namespace {

constexpr std::string_view kPrefix = ".moe-gen-";
constexpr std::string_view kExtension = ".tmp";
// Far longer than a write takes, or than the clocks of hosts that share a folder differ.
constexpr std::chrono::hours kAbandonedAfter{24};

} // namespace

Draft::Draft(fs::path target, std::string_view bytes, Flush flush) : target_(std::move(target)) {
  check_not_protected(target_);
  // Hosts that share a folder can have equal process ids.
  std::random_device random;
  path_ = target_.parent_path() / cat(kPrefix, std::hex, random(), random(), kExtension);
  Descriptor file(path_, O_WRONLY | O_CREAT | O_EXCL);
  if (file.is_open() && file.write(bytes) && (flush == Flush::No || file.flush()) && file.close())
    return;
  const std::string cause = last_failure();
  ::unlink(path_.c_str());
  refuse("cannot write ", target_.string(), ": ", cause);
}

Draft::~Draft() {
  if (!path_.empty())
    ::unlink(path_.c_str());
}

void Draft::keep_permissions() const {
  std::error_code failure; // some file systems have none
  if (const fs::file_status old = fs::status(target_, failure); !failure)
    fs::permissions(path_, old.permissions() & fs::perms::all, failure);
}

void Draft::commit() {
  if (::rename(path_.c_str(), target_.c_str()) != 0)
    refuse("cannot write ", target_.string(), ": ", last_failure());
  path_.clear();
}

void remove_abandoned_drafts(const fs::path &folder) {
  for (const fs::path &path : list_folder(folder)) {
    if (!path.filename().string().starts_with(kPrefix) || path.extension() != kExtension)
      continue;
    std::error_code gone;
    const fs::file_time_type written = fs::last_write_time(path, gone);
    if (!gone && fs::file_time_type::clock::now() - written > kAbandonedAfter)
      fs::remove(path, gone);
  }
}

} // namespace moegen
