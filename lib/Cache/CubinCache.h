// Compiled kernels on disk. It takes no locks: an entry is renamed into place, and checked on every read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "Cache/CacheFolder.h"
#include "Compiler/Kernel.h"
#include "Cuda/Arch.h"
#include "Support/Draft.h"

namespace moegen {

struct Cubin {
  std::string key;
  std::string kernel; // its name
  cuda::Arch arch;
  int nvrtc_version = 0; // recorded, but not part of the key: a hit must not need NVRTC
  int registers = 0;
  int local_bytes = 0;
  std::string image;
};

// Covers the source, the options and the target.
std::string cubin_key(const Kernel &kernel, cuda::Arch arch);
// The result's key and arch are those of the target that was used, which can be an earlier minor version.
Cubin compile_cubin(const Kernel &kernel, cuda::Arch arch, std::optional<int> driver_version = std::nullopt);

// An entry's bytes, and back. Damaged bytes give nothing.
std::string encode_entry(const Cubin &cubin);
std::optional<Cubin> decode_entry(std::string_view bytes);

// The most bytes that the entries may take: MOEGEN_CACHE_MB.
std::uintmax_t cache_limit();

class CubinCache {
public:
  explicit CubinCache(const std::optional<std::filesystem::path> &root = cache_folder())
      : folder_(root, CacheFolder::kCubins) {}

  [[nodiscard]] const CacheFolder &folder() const { return folder_; }

  // A damaged entry is a miss. A hit counts as a use, if the entry can be written.
  [[nodiscard]] std::optional<Cubin> find(const std::string &key) const;
  [[nodiscard]] Draft draft(const Cubin &cubin) const;
  void save(const Cubin &cubin) const { draft(cubin).commit(); }
  // Saves, and keeps the cache to its limit. With nowhere to write, it warns once and gives false.
  bool store(const Cubin &cubin) const; // NOLINT(modernize-use-nodiscard): most callers carry on regardless
  // Removes the entries that were used longest ago, but for those with these keys, until the rest fit the limit.
  void trim(const std::set<std::string> &spared) const;

  [[nodiscard]] std::vector<Cubin> entries(IfUnreadable policy = IfUnreadable::Skip) const;
  // Removes the entries, sound or not, and returns their number.
  [[nodiscard]] int clear() const;

private:
  CacheFolder folder_;
};

} // namespace moegen
