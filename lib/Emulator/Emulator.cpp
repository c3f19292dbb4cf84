#include "Emulator/Emulator.h"

#include <cstring>
#include <new>

#include "Emulator/Block.h"
#include "Support/DynamicLibrary.h"
#include "Support/Embedded.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Support/Hash.h"
#include "Support/Log.h"
#include "Support/Process.h"

namespace moegen {

EmbeddedFiles embedded_host_headers();

namespace {

constexpr std::size_t kLargestLibrary = std::size_t{1} << 30;

class EmulatedKernel final : public LoadedKernel {
public:
  EmulatedKernel(emulator::Block::Entry entry, const Kernel &kernel, std::function<void()> on_wait)
      : entry_(entry), threads_(kernel.threads), cluster_blocks_(kernel.cluster_blocks), on_wait_(std::move(on_wait)) {}

  void launch(unsigned blocks, void **parameters, void * /*stream*/) const override {
    // A cluster's blocks cannot wait for each other here. So they run twice, and the second time find all their mail.
    const int passes = cluster_blocks_ > 1 ? 2 : 1;
    int pass = 0;
    emulator::Block block(entry_, threads_, parameters, [&] {
      if (on_wait_ && pass == 0)
        on_wait_();
    });
    for (unsigned first = 0; first < blocks; first += cluster_blocks_)
      for (pass = 0; pass < passes; ++pass)
        for (unsigned index = first; index < first + cluster_blocks_; ++index)
          block.run(index, blocks);
  }

private:
  emulator::Block::Entry entry_;
  int threads_;
  unsigned cluster_blocks_;
  std::function<void()> on_wait_;
};

std::string host_compiler() {
  if (const auto chosen = environment("MOEGEN_HOST_CXX"))
    return *chosen;
  for (const char *name : {"clang++-22", "clang++", "g++", "c++"})
    if (const auto path = find_program(name))
      return *path;
  fail(ErrorKind::Unavailable, "the emulator needs a C++ compiler. Install g++ or clang++, or set MOEGEN_HOST_CXX");
}

std::string host_source(const Kernel &kernel) {
  std::string source;
  for (const EmbeddedFile &header : embedded_host_headers())
    source += header.text;
  return cat(source, kernel.source,
             "extern \"C\" __attribute__((visibility(\"default\")))\n"
             "void emulator_entry(moegen::emulator::Hooks *hooks, void *const *parameters) {\n"
             "  moe::hooks = hooks;\n  moe::call_kernel(",
             kernel.name, ", parameters);\n}\n");
}

// Writes kernel.so in the folder, from the cache if it can.
void build(const Kernel &kernel, const Emulator::Options &options, const TemporaryFolder &folder) {
  std::vector<std::string> command = options.compiler.empty() ? std::vector{host_compiler()} : options.compiler;
  std::vector<std::string> ask_version = command;
  ask_version.emplace_back("--version");
  // Unoptimised code compiles several times sooner, and switching lanes takes most of a run's time anyway.
  command.insert(command.end(), {"-std=c++17", "-O0", "-w", "-ffp-contract=off", "-fno-strict-aliasing", "-fPIC",
                                 "-fvisibility=hidden", "-shared"});
  const std::string source = host_source(kernel);
  const std::string key = hash_hex(cat(run_process(ask_version).output, '\n', join(command, "\n"), '\n', source));
  if (const std::optional<std::string> library = options.cache.find(key)) {
    log_line("cache hit: ", kernel.name, " for the emulator, key ", key);
    write_file(folder / "kernel.so", *library);
    return;
  }

  write_file(folder / "kernel.cpp", source);
  command.insert(command.end(), {folder / "kernel.cpp", "-o", folder / "kernel.so"});
  if (const ProcessResult result = run_process(command); result.status != 0)
    fail(ErrorKind::Internal, command.front(), " cannot compile the kernel for the emulator:\n", result.errors);
  options.cache.store(key, read_file(folder / "kernel.so", kLargestLibrary));
}

} // namespace

std::shared_ptr<const LoadedKernel> Emulator::load(const Kernel &kernel) const {
  // Each load has a copy of its own, since a library's variables are the kernel's shared memory.
  const TemporaryFolder folder;
  build(kernel, options_, folder);

  std::string why;
  const auto library = DynamicLibrary::open(folder / "kernel.so", why);
  if (!library)
    fail(ErrorKind::Unavailable, "cannot load the emulated kernel (", why, "). Set TMPDIR to a folder that allows it");
  emulator::Block::Entry entry = nullptr;
  library->bind(entry, "emulator_entry");
  return std::make_shared<EmulatedKernel>(entry, kernel, options_.on_wait);
}

std::shared_ptr<void> Emulator::allocate(std::size_t bytes) const {
  static constexpr std::align_val_t kAlignment{256}; // as on a GPU
  if (bytes == 0)
    return nullptr;
  return {::operator new(bytes, kAlignment), [](void *memory) { ::operator delete(memory, kAlignment); }};
}

void Emulator::copy(void *target, const void *source, std::size_t bytes) const {
  if (bytes > 0)
    std::memcpy(target, source, bytes);
}

} // namespace moegen
