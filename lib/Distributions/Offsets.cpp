#include "Distributions/Offsets.h"

#include <array>

#include "Compiler/Emit/DeviceLibrary.h"
#include "Kernel/Limits.h"
#include "Support/Text.h"

namespace moegen {
namespace {

constexpr int kThreads = 128;

} // namespace

// It has no PDL wait, so it starts only once the routers before it have finished reading.
Kernel advance_kernel() {
  const std::string code = cat("#include \"route/advance_offsets.cuh\"\n",
                               "extern \"C\" __global__ void moe_advance_offsets(moe::i64 count, moe::u64 *seeds) {\n",
                               "  moe::advance_offsets<", kThreads, ">(count, seeds);\n}\n");
  return {.name = "moe_advance_offsets", .source = with_templates(code), .threads = kThreads};
}

Offsets::Offsets(std::shared_ptr<const Device> device, const std::vector<Pair> &pairs)
    : layers_(static_cast<int>(pairs.size())), device_(std::move(device)), advance_(device_->load(advance_kernel())),
      pairs_(std::static_pointer_cast<Pair>(device_->allocate(layers_ * sizeof(Pair)))) {
  write(pairs);
}

std::vector<Offsets::Pair> Offsets::read() const {
  std::vector<Pair> pairs(layers_);
  device_->copy(pairs.data(), pairs_.get(), layers_ * sizeof(Pair));
  return pairs;
}

void Offsets::write(const std::vector<Pair> &pairs) const {
  device_->copy(pairs_.get(), pairs.data(), layers_ * sizeof(Pair));
}

void Offsets::advance(void *stream) const {
  std::int64_t count = layers_;
  Pair *pairs = pairs_.get();
  std::array<void *, 2> parameters = {&count, static_cast<void *>(&pairs)};
  advance_->launch(ceil_div(layers_, kThreads), parameters.data(), stream);
}

} // namespace moegen
