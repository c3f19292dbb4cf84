#include "Cache/Eviction.h"

#include <algorithm>
#include <fcntl.h>
#include <sys/stat.h>
#include <tuple>

#include "Support/Log.h"

namespace fs = std::filesystem;

namespace moegen {

void note_use(const fs::path &entry, std::time_t last_use) {
  // It is kept this roughly, so that ranks that start together do not all write to it.
  constexpr std::time_t kSecondsBetweenUses = 3600;
  if (std::time(nullptr) - last_use > kSecondsBetweenUses)
    ::utimensat(AT_FDCWD, entry.c_str(), nullptr, 0);
}

// Another process may be evicting too, so a file that has gone is no fault.
void evict(const CacheFolder &folder, std::uintmax_t limit, const std::set<std::string> &spared) {
  std::vector<std::tuple<std::time_t, fs::path, std::uintmax_t>> by_last_use;
  std::uintmax_t total = 0;
  for (const fs::path &path : folder.list(IfUnreadable::Skip)) {
    struct stat status = {};
    if (path.extension() != kEntryExtension || ::lstat(path.c_str(), &status) != 0)
      continue;
    total += status.st_size;
    if (!spared.contains(path.stem()))
      by_last_use.emplace_back(status.st_mtime, path, status.st_size);
  }
  std::ranges::sort(by_last_use);
  for (const auto &[used, path, bytes] : by_last_use) {
    if (total <= limit)
      break;
    total -= bytes;
    if (std::error_code gone; fs::remove(path, gone))
      log_line("evicted key ", path.stem().string());
  }
}

} // namespace moegen
