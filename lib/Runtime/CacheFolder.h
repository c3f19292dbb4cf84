// Where the cache is, and whether it may be used.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace moegen {

// MOEGEN_CACHE_DIR, or moe-gen in the user's cache folder. Nothing if there is no home.
std::optional<std::filesystem::path> cache_folder();

// One of the folders in the cache. It is not used if anyone can write to it or to the cache, which holds code.
class CacheFolder {
public:
  CacheFolder(const std::optional<std::filesystem::path> &root, std::string_view name);

  // Why it must not be used, and what to do.
  [[nodiscard]] std::optional<std::string> distrust() const;
  // Nothing if there is no cache, or, with one warning, if it must not be used.
  [[nodiscard]] std::optional<std::filesystem::path> to_read() const;
  // Makes it if need be. Throws if it cannot or must not be written.
  [[nodiscard]] std::filesystem::path to_write() const;

private:
  std::optional<std::filesystem::path> path_;
};

} // namespace moegen
