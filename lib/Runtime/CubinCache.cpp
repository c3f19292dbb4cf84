#include "Runtime/CubinCache.h"

#include "Cuda/Nvrtc.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Support/Hash.h"
#include "Support/Json.h"

namespace fs = std::filesystem;

namespace moegen {
namespace {

// An entry is this, the checksum of all that follows its line, a line of JSON, and the cubin.
constexpr std::string_view kMagic = "moe-gen cubin 1 ";
constexpr std::string_view kExtension = ".entry";
constexpr std::size_t kLargestEntry = std::size_t{64} << 20;

} // namespace

std::string cubin_key(const Kernel &kernel, cuda::Arch arch) {
  return hash_hex(join(cuda::compile_options(arch), " ") + '\n' + kernel.source);
}

Cubin compile_cubin(const Kernel &kernel, cuda::Arch arch) {
  cuda::Compiled compiled = cuda::compile(kernel.source, arch);
  return {cubin_key(kernel, arch),  kernel.name, arch, cuda::nvrtc_version(), compiled.registers, compiled.local_bytes,
          std::move(compiled.cubin)};
}

std::string encode_entry(const Cubin &cubin) {
  const Json facts = {{"key", cubin.key},
                      {"kernel", cubin.kernel},
                      {"arch", cubin.arch.name()},
                      {"nvrtc", cubin.nvrtc_version},
                      {"registers", cubin.registers},
                      {"local_bytes", cubin.local_bytes}};
  const std::string body = facts.dump() + '\n' + cubin.image;
  return cat(kMagic, hash_hex(body), '\n', body);
}

std::optional<Cubin> decode_entry(std::string_view bytes) {
  const std::string_view first_line = take_line(bytes);
  if (first_line != cat(kMagic, hash_hex(bytes)))
    return std::nullopt;
  try {
    const Json facts = parse_json(take_line(bytes));
    if (!is_hash(facts.at("key").get<std::string>())) // it becomes a file's name
      return std::nullopt;
    return Cubin{facts.at("key"),   facts.at("kernel"),    cuda::Arch::parse(facts.at("arch").get<std::string>()),
                 facts.at("nvrtc"), facts.at("registers"), facts.at("local_bytes"),
                 std::string(bytes)};
  } catch (const std::exception &) {
    return std::nullopt;
  }
}

std::optional<fs::path> cache_folder() {
  if (const auto chosen = environment("MOEGEN_CACHE_DIR"))
    return fs::path(*chosen);
  if (const auto caches = environment("XDG_CACHE_HOME"); caches && caches->starts_with('/'))
    return fs::path(*caches) / "moe-gen";
  if (const auto home = environment("HOME"))
    return fs::path(*home) / ".cache" / "moe-gen";
  return std::nullopt;
}

CubinCache::CubinCache(const std::optional<fs::path> &root) {
  if (root)
    folder_ = *root / "cubins";
}

std::optional<Cubin> CubinCache::find(const std::string &key) const {
  if (!folder_)
    return std::nullopt;
  try {
    const std::optional<Cubin> cubin = decode_entry(read_file(*folder_ / cat(key, kExtension), kLargestEntry));
    return cubin && cubin->key == key ? cubin : std::nullopt;
  } catch (const Error &) {
    return std::nullopt;
  }
}

void CubinCache::save(const Cubin &cubin) const {
  if (!folder_)
    refuse("HOME is not set");
  make_folders(*folder_);
  write_file(*folder_ / cat(cubin.key, kExtension), encode_entry(cubin));
}

bool CubinCache::store(const Cubin &cubin) const {
  try {
    save(cubin);
    return true;
  } catch (const Error &error) {
    warn_once("cache",
              cat("kernels are not being cached: ", error.what(), ". Set MOEGEN_CACHE_DIR to a writable folder"));
    return false;
  }
}

std::vector<Cubin> CubinCache::entries() const {
  std::vector<Cubin> sound;
  for (const fs::path &path : list_folder(folder_.value_or("")))
    if (std::optional<Cubin> cubin = path.extension() == kExtension ? find(path.stem()) : std::nullopt)
      sound.push_back(std::move(*cubin));
  return sound;
}

int CubinCache::clear() const { return remove_files(folder_.value_or(""), kExtension); }

} // namespace moegen
