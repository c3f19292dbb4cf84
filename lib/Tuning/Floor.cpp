#include "Tuning/Floor.h"

#include "Compiler/Emit/DeviceLibrary.h"
#include "Support/Parallel.h"
#include "Support/Text.h"

namespace moegen {
namespace {

constexpr std::size_t kWord = 16;

Kernel mover_kernel(int threads, int loads, bool pdl) {
  const std::string code =
      cat("#include \"core/intrinsics/pdl.cuh\"\n#include \"stream/floor.cuh\"\n",
          "extern \"C\" __global__ __launch_bounds__(", threads, ") void moe_floor(",
          "const moe::Vector<unsigned, 4> *input, moe::u64 input_words, moe::Vector<unsigned, 4> *output, ",
          "moe::u64 output_words, unsigned written) {\n", pdl ? "  moe::pdl_trigger();\n  moe::pdl_wait();\n" : "",
          "  moe::move_bytes<", threads, ", ", loads, ">(input, input_words, output, output_words, written);\n}\n");
  return {.name = "moe_floor", .source = with_templates(code), .threads = threads, .waits = pdl};
}

} // namespace

Mover::Mover(const Gpu &gpu, int threads, int loads, bool pdl)
    : kernel_(gpu.load(mover_kernel(threads, loads, pdl))), words_per_block_(threads * loads) {}

void Mover::launch(const void *input, std::size_t input_bytes, void *output, std::size_t output_bytes,
                   void *stream) const {
  std::size_t input_words = (input_bytes + kWord - 1) / kWord;
  std::size_t output_words = (output_bytes + kWord - 1) / kWord;
  const auto blocks = static_cast<unsigned>((input_words + words_per_block_ - 1) / words_per_block_);
  unsigned written = (output_words + blocks - 1) / blocks;
  std::array<void *, 5> parameters = {static_cast<void *>(&input), &input_words, static_cast<void *>(&output),
                                      &output_words, &written};
  kernel_->launch(blocks, parameters.data(), stream);
}

std::vector<Mover> floor_candidates(const Gpu &gpu) {
  constexpr auto kShapes = std::to_array<std::pair<int, int>>({{32, 1}, {128, 1}, {256, 2}, {256, 4}, {256, 8}});
  std::vector<std::optional<Mover>> loaded(2 * kShapes.size());
  parallel_for(loaded.size(),
               [&](std::size_t i) { loaded[i].emplace(gpu, kShapes[i / 2].first, kShapes[i / 2].second, i % 2 == 0); });
  std::vector<Mover> movers;
  movers.reserve(loaded.size());
  for (const std::optional<Mover> &mover : loaded)
    movers.push_back(mover.value());
  return movers;
}

} // namespace moegen
