#include "Cache/CubinCache.h"

#include <atomic>
#include <charconv>
#include <chrono>
#include <sys/stat.h>

#include "Cache/Eviction.h"
#include "Compiler/Emit/KernelName.h"
#include "Cuda/Nvrtc.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Support/Hash.h"
#include "Support/Json.h"
#include "Support/Log.h"

namespace fs = std::filesystem;

namespace moegen {
namespace {

// An entry is this, the checksum of all that follows its line, a line of JSON, and the cubin.
constexpr std::string_view kMagic = "moe-gen cubin 1 ";
constexpr std::size_t kLargestEntry = std::size_t{64} << 20;
constexpr std::uint32_t kUsualLimitMebibytes = 256;

enum class Access : std::uint8_t { Look, Use };

std::optional<Cubin> read_entry(const fs::path &path, Access access, IfUnreadable policy = IfUnreadable::Skip) {
  struct stat status = {};
  const bool found = ::stat(path.c_str(), &status) == 0;
  // Opening a pipe would wait for ever.
  if (found ? !S_ISREG(status.st_mode) : policy == IfUnreadable::Skip)
    return std::nullopt;
  if ((status.st_mode & S_IWOTH) != 0) {
    if (policy != IfUnreadable::Skip)
      refuse("anyone can write to ", path.string(),
             ", which holds code. Remove it, or if you trust it, run `chmod o-w` on it");
    warn_once("open entry", cat("skipping ", path.string(), " and any like it, since anyone can write to it"));
    return std::nullopt;
  }
  std::optional<Cubin> cubin;
  try {
    cubin = decode_entry(read_file(path, kLargestEntry));
  } catch (const Error &error) {
    if (policy != IfUnreadable::Skip && !is_absent(path)) // another process may have evicted it
      throw;
    log_line("skipping a cache entry: ", error.what());
    return std::nullopt;
  }
  if (!cubin || cubin->key != path.stem()) {
    log_line("skipping a cache entry: ", path.string(), " is damaged");
    if (policy == IfUnreadable::RefuseDamageToo)
      refuse(path.string(), " is damaged or of another release");
    if (policy != IfUnreadable::Skip)
      warn_once(path, cat("leaving out ", path.string(), ", which is damaged or of another release"));
    return std::nullopt;
  }
  if (access == Access::Use)
    note_use(path, status.st_mtime);
  return cubin;
}

// Trimming looks at every entry, which is slow on a network. So a process does it when it first stores one, and then
// after each sixteenth of the limit.
bool is_time_to_trim(std::size_t stored_bytes) {
  static std::atomic<std::uintmax_t> untrimmed = std::uintmax_t{1} << 62;
  const std::uintmax_t allowance = cache_limit() / 16;
  return (untrimmed += stored_bytes) > allowance && untrimmed.exchange(0) > allowance;
}

} // namespace

std::string cubin_key(const Kernel &kernel, cuda::Arch arch) {
  return hash_hex(join(cuda::compile_options(arch), " ") + '\n' + kernel.source);
}

Cubin compile_cubin(const Kernel &kernel, cuda::Arch arch, std::optional<int> driver_version) {
  const auto start = std::chrono::steady_clock::now();
  const cuda::Nvrtc &nvrtc = cuda::nvrtc_for(arch, driver_version);
  cuda::Compiled compiled = cuda::compile(kernel.source, nvrtc);
  const std::string key = cubin_key(kernel, nvrtc.target);
  log_line("compiled ", kernel.name, " for ", nvrtc.target.name(), " with NVRTC ", cuda::version_name(nvrtc.version),
           " in ", (std::chrono::steady_clock::now() - start) / std::chrono::milliseconds(1), " ms, key ", key);
  return {key,
          kernel.name,
          nvrtc.target,
          nvrtc.version,
          compiled.registers,
          compiled.local_bytes,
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
    check_kernel_name(facts.at("kernel").get<std::string>()); // it is shown to people
    return Cubin{facts.at("key"),   facts.at("kernel"),    cuda::Arch::parse(facts.at("arch").get<std::string>()),
                 facts.at("nvrtc"), facts.at("registers"), facts.at("local_bytes"),
                 std::string(bytes)};
  } catch (const std::bad_alloc &) {
    throw;
  } catch (const std::exception &) {
    return std::nullopt;
  }
}

std::uintmax_t cache_limit() {
  const std::string setting = environment("MOEGEN_CACHE_MB").value_or(cat(kUsualLimitMebibytes));
  std::uint32_t mebibytes = 0;
  const char *end = setting.data() + setting.size();
  if (std::from_chars(setting.data(), end, mebibytes).ptr != end || mebibytes == 0) {
    // Not an error, which only a cold start would meet.
    warn_once("cache limit", cat("MOEGEN_CACHE_MB must be a whole number above 0, not ", quote(setting), "; using ",
                                 kUsualLimitMebibytes));
    mebibytes = kUsualLimitMebibytes;
  }
  return std::uintmax_t{mebibytes} << 20;
}

std::optional<Cubin> CubinCache::find(const std::string &key) const {
  const std::optional<fs::path> folder = folder_.to_read();
  std::optional<Cubin> cubin = folder ? read_entry(*folder / cat(key, kEntryExtension), Access::Use) : std::nullopt;
  if (cubin)
    log_line("cache hit: ", cubin->kernel, " for ", cubin->arch.name(), ", key ", key);
  return cubin;
}

Draft CubinCache::draft(const Cubin &cubin) const {
  return {folder_.to_write() / cat(cubin.key, kEntryExtension), encode_entry(cubin)};
}

bool CubinCache::store(const Cubin &cubin) const {
  try {
    save(cubin);
  } catch (const Error &error) {
    // Reading may have warned of the same distrust.
    warn_once(folder_.distrust().value_or("cache"),
              cat("kernels are not being cached: ", error.what(), ". Set MOEGEN_CACHE_DIR to a writable folder"));
    return false;
  }
  if (is_time_to_trim(cubin.image.size()))
    trim({cubin.key});
  return true;
}

void CubinCache::trim(const std::set<std::string> &spared) const {
  folder_.remove_stale_drafts();
  evict(folder_, cache_limit(), spared);
}

std::vector<Cubin> CubinCache::entries(IfUnreadable policy) const {
  std::vector<Cubin> sound;
  for (const fs::path &path : folder_.list(policy))
    if (std::optional<Cubin> cubin =
            path.extension() == kEntryExtension ? read_entry(path, Access::Look, policy) : std::nullopt)
      sound.push_back(std::move(*cubin));
  return sound;
}

int CubinCache::clear() const {
  folder_.remove_stale_drafts();
  return remove_files(folder_.to_read().value_or(""), kEntryExtension);
}

} // namespace moegen
