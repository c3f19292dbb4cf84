// The emulator's shared libraries on disk. It takes no locks: an entry is renamed into place, and checked on every
// read.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "Cache/CacheFolder.h"

namespace moegen::emulator {

class BuildCache {
public:
  explicit BuildCache(const std::optional<std::filesystem::path> &root = cache_folder()) : folder_(root, "emulator") {}

  // The library will run in this process, so an entry is a miss unless it is sound, and this user alone can write it.
  [[nodiscard]] std::optional<std::string> find(const std::string &key) const;
  // Saves, and keeps the folder to the cache's limit. With nowhere to write, it does nothing.
  void store(const std::string &key, std::string_view library) const;
  // Removes the entries, sound or not, and returns their number.
  [[nodiscard]] int clear() const;

private:
  CacheFolder folder_;
};

} // namespace moegen::emulator
