#include "Emulator/BuildCache.h"

#include <sys/stat.h>

#include "Cache/CubinCache.h"
#include "Cache/Eviction.h"
#include "Support/Descriptor.h"
#include "Support/Draft.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Support/Hash.h"
#include "Support/Log.h"

namespace fs = std::filesystem;

namespace moegen::emulator {
namespace {

constexpr off_t kLargestEntry = off_t{64} << 20;

// An entry is this line, and then the library. The checksum covers the key, so an entry cannot pass for another.
std::string first_line(const std::string &key, std::string_view library) {
  return cat("moe-gen emulator 1 ", hash_hex(cat(key, library)));
}

// The file that is judged is the one that is read, whoever can rename files in its folder.
std::optional<std::string> read_if_own(const fs::path &path) {
  const Descriptor file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat status = {};
  if (!file.is_open() || ::fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size > kLargestEntry)
    return std::nullopt;
  if (status.st_uid != ::geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    log_line("skipping a cache entry: another user can write to ", path.string());
    return std::nullopt;
  }
  std::string bytes(status.st_size, '\0');
  if (::read(file.number(), bytes.data(), bytes.size()) != status.st_size)
    return std::nullopt;
  note_use(path, status.st_mtime);
  return bytes;
}

} // namespace

std::optional<std::string> BuildCache::find(const std::string &key) const {
  const std::optional<fs::path> folder = folder_.to_read();
  const std::optional<std::string> entry = folder ? read_if_own(*folder / cat(key, kEntryExtension)) : std::nullopt;
  if (!entry)
    return std::nullopt;
  std::string_view library = *entry;
  if (const std::string_view line = take_line(library); line != first_line(key, library)) {
    log_line("skipping a cache entry: the emulator's ", key, " is damaged");
    return std::nullopt;
  }
  return std::string(library);
}

void BuildCache::store(const std::string &key, std::string_view library) const {
  try {
    const fs::path folder = folder_.to_write();
    Draft(folder / cat(key, kEntryExtension), cat(first_line(key, library), '\n', library)).commit();
    remove_abandoned_drafts(folder);
    evict(folder_, cache_limit(), {key});
  } catch (const Error &error) {
    log_line("the emulator's build is not cached: ", error.what());
  }
}

int BuildCache::clear() const {
  const std::optional<fs::path> folder = folder_.to_read();
  if (!folder)
    return 0;
  remove_abandoned_drafts(*folder);
  return remove_files(*folder, kEntryExtension);
}

} // namespace moegen::emulator
