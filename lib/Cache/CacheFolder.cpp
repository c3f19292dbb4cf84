#include "Cache/CacheFolder.h"

#include <unistd.h>

#include "Support/Draft.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Files.h"

namespace fs = std::filesystem;

namespace moegen {

std::optional<fs::path> cache_folder() {
  if (const auto chosen = environment("MOEGEN_CACHE_DIR"))
    return fs::path(*chosen);
  if (const auto caches = environment("XDG_CACHE_HOME"); caches && caches->starts_with('/'))
    return fs::path(*caches) / "moe-gen";
  if (const auto home = environment("HOME"))
    return fs::path(*home) / ".cache" / "moe-gen";
  return std::nullopt;
}

CacheFolder::CacheFolder(const std::optional<fs::path> &root, std::string_view name) {
  if (root)
    path_ = *root / name;
}

std::optional<std::string> CacheFolder::distrust() const {
  if (!path_)
    return std::nullopt;
  for (const fs::path &folder : {path_->parent_path(), *path_}) {
    std::error_code missing;
    const fs::file_status status = fs::status(folder, missing);
    if (fs::is_directory(status) && (status.permissions() & fs::perms::others_write) != fs::perms::none)
      return cat("anyone can write to ", folder.string(),
                 ", and a cache holds code. Set MOEGEN_CACHE_DIR to a folder of your own, or if you trust what is "
                 "there, run `chmod -R o-w` on it");
  }
  return std::nullopt;
}

std::optional<fs::path> CacheFolder::to_read() const {
  const std::optional<std::string> reason = distrust();
  if (reason)
    warn_once(*reason, "the cache is not being used: " + *reason);
  return reason ? std::nullopt : path_;
}

std::vector<fs::path> CacheFolder::list(IfUnreadable policy, const fs::path &inner) const {
  if (const std::optional<std::string> reason = policy != IfUnreadable::Skip ? distrust() : std::nullopt)
    refuse(*reason);
  const std::optional<fs::path> own = to_read();
  if (!own)
    return {};
  const fs::path folder = inner.empty() ? *own : *own / inner;
  return policy != IfUnreadable::Skip ? list_whole_folder(folder) : list_folder(folder);
}

fs::path CacheFolder::to_write() const {
  if (!path_)
    refuse("HOME is not set");
  if (const std::optional<std::string> reason = distrust())
    refuse(*reason);
  make_folders(*path_);
  if (::access(path_->c_str(), W_OK) != 0)
    refuse(path_->string(), " is read-only");
  return *path_;
}

void CacheFolder::remove_stale_drafts() const {
  if (!path_ || distrust())
    return;
  remove_abandoned_drafts(path_->parent_path() / kCubins);
  for (const fs::path &shape : list_folder(path_->parent_path() / kRecords))
    remove_abandoned_drafts(shape);
}

} // namespace moegen
