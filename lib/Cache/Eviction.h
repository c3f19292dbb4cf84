// Keeps a folder of the cache to a size. An entry's modification time is its last use.
#pragma once

#include <cstdint>
#include <ctime>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "Cache/CacheFolder.h"

namespace moegen {

inline constexpr std::string_view kEntryExtension = ".entry";

// Notes a hit, if the entry can be written.
void note_use(const std::filesystem::path &entry, std::time_t last_use);

// Removes the entries that were used longest ago, but for those with these keys, until the rest fit the limit.
void evict(const CacheFolder &folder, std::uintmax_t limit, const std::set<std::string> &spared);

} // namespace moegen
