// Where the cache is, and whether it may be used.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moegen {

// MOEGEN_CACHE_DIR, or moe-gen in the user's cache folder. Nothing if there is no home.
std::optional<std::filesystem::path> cache_folder();

// What to do about a folder or a file that cannot be read, or must not be. A prepare can do without it, but an output
// that lacked it would pass for the whole. A file that is read, and found damaged, is refused only under the last.
enum class IfUnreadable : std::uint8_t { Skip, Refuse, RefuseDamageToo };

// One of the folders in the cache. It is not used if anyone can write to it or to the cache, which holds code.
class CacheFolder {
public:
  static constexpr std::string_view kCubins = "cubins";
  static constexpr std::string_view kRecords = "tuning";

  CacheFolder(const std::optional<std::filesystem::path> &root, std::string_view name);

  // Why it must not be used, and what to do.
  [[nodiscard]] std::optional<std::string> distrust() const;
  // Nothing if there is no cache, or, with one warning, if it must not be used.
  [[nodiscard]] std::optional<std::filesystem::path> to_read() const;
  // What is in it, or in its folder `inner`.
  [[nodiscard]] std::vector<std::filesystem::path> list(IfUnreadable policy,
                                                        const std::filesystem::path &inner = {}) const;
  // Makes it if need be. Throws if it cannot or must not be written.
  [[nodiscard]] std::filesystem::path to_write() const;
  // Removes the drafts that killed writers left anywhere in the cache.
  void remove_stale_drafts() const;

private:
  std::optional<std::filesystem::path> path_;
};

} // namespace moegen
