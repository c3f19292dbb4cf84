// Compiled kernels on disk. It takes no locks: an entry is renamed into place, and checked on every read.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "Compiler/Kernel.h"
#include "Cuda/Arch.h"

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
Cubin compile_cubin(const Kernel &kernel, cuda::Arch arch);

// An entry's bytes, and back. Damaged bytes give nothing.
std::string encode_entry(const Cubin &cubin);
std::optional<Cubin> decode_entry(std::string_view bytes);

// MOEGEN_CACHE_DIR, or moe-gen in the user's cache folder. Nothing if there is no home.
std::optional<std::filesystem::path> cache_folder();

class CubinCache {
public:
  explicit CubinCache(const std::optional<std::filesystem::path> &root = cache_folder());

  // A damaged entry is a miss.
  [[nodiscard]] std::optional<Cubin> find(const std::string &key) const;
  void save(const Cubin &cubin) const;
  // The same, but with nowhere to write, it warns once and gives false.
  bool store(const Cubin &cubin) const; // NOLINT(modernize-use-nodiscard): most callers carry on regardless

  [[nodiscard]] std::vector<Cubin> entries() const;
  // Removes the entries, sound or not, and returns their number.
  [[nodiscard]] int clear() const;

private:
  std::optional<std::filesystem::path> folder_;
};

} // namespace moegen
