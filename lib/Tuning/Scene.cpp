#include "Tuning/Scene.h"

#include <algorithm>

#include "Check/ArgumentTensors.h"

namespace moegen {
namespace {

void cut_to_bf16(Tensor &floats) {
  for (std::size_t at = 0; at < floats.bytes.size(); at += sizeof(float))
    floats.bytes[at] = floats.bytes[at + 1] = 0;
}

} // namespace

std::vector<Scene> scenes_to_tune(const Spec &spec, std::int64_t rows) {
  const std::size_t bucket = bucket_of(rows);
  // The last bucket has no end, and twice its rows may not fit the GPU.
  const std::int64_t most = bucket + 1 == kBuckets.size() ? rows : kBuckets[bucket].most_rows;
  const std::int64_t more =
      std::min({2 * rows, most, spec->signature().most_rows(), std::max(spec->most_timed_rows(), rows)});
  return {{rows},
          {std::max(rows / 2, fewest_rows(bucket)), Predecessor::PlainProducer},
          {more, Predecessor::EarlyProducer, /*is_rounded=*/true}};
}

Tensors inputs_of(const Spec &spec, const Scene &scene) {
  Tensors inputs = sample_inputs(spec, scene.rows, Sample::Ordinary, 0);
  for (const Argument &argument : spec->signature().listed())
    if (scene.is_rounded && argument.leads && argument.dtype == DType::F32)
      cut_to_bf16(inputs.find(argument.name)->second);
  return inputs;
}

} // namespace moegen
