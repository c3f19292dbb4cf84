#include "Command.h"
#include "Cuda/Nvrtc.h"
#include "Options.h"
#include "Runtime/CubinCache.h"
#include "Support/Errors.h"
#include "Support/Json.h"

namespace moegen::tool {
namespace {

struct Path {
  explicit Path(CLI::App & /*app*/) {}

  static void run() {
    const auto folder = cache_folder();
    if (!folder)
      fail(ErrorKind::Unavailable, "there is no cache folder, since HOME is not set. Set MOEGEN_CACHE_DIR");
    print(folder->string() + '\n');
  }
};

class List {
public:
  explicit List(CLI::App &app) { add_json_flag(app, json_); }

  void run() const {
    Json cubins = Json::array();
    std::vector<std::vector<std::string>> lines = {{"key", "kernel", "arch", "nvrtc", "registers", "bytes"}};
    for (const Cubin &cubin : CubinCache().entries()) {
      const std::string nvrtc = cuda::version_name(cubin.nvrtc_version);
      cubins.push_back({{"key", cubin.key},
                        {"kernel", cubin.kernel},
                        {"arch", cubin.arch.name()},
                        {"nvrtc", nvrtc},
                        {"registers", cubin.registers},
                        {"bytes", cubin.image.size()}});
      lines.push_back(
          {cubin.key, cubin.kernel, cubin.arch.name(), nvrtc, cat(cubin.registers), cat(cubin.image.size())});
    }
    print(json_ ? to_text({{"cubins", cubins}}) : table(lines));
  }

private:
  bool json_ = false;
};

struct Clear {
  explicit Clear(CLI::App & /*app*/) {}

  static void run() { note(cat("removed ", CubinCache().clear(), " compiled kernels")); }
};

} // namespace

void add_cache(CLI::App &app) {
  CLI::App *cache = app.add_subcommand("cache", "Look after the cache; MOEGEN_CACHE_DIR moves it");
  cache->require_subcommand(1)->footer("Example:\n  moe-gen cache list");
  add_command<Path>(*cache, "path", "Print the cache's folder", "du -sh \"$(moe-gen cache path)\"");
  add_command<List>(*cache, "list", "List what the cache holds", "moe-gen cache list --json");
  add_command<Clear>(*cache, "clear", "Remove the compiled kernels", "moe-gen cache clear");
}

} // namespace moegen::tool
