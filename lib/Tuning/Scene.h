// The conditions under which a kernel is timed.
#pragma once

#include <cstdint>
#include <vector>

#include "Kernel/Spec.h"

namespace moegen {

// What runs just before each launch.
enum class Predecessor : std::uint8_t {
  Itself,        // which hides the launch better than any kernel of a model does
  EarlyProducer, // another kernel, which lets ours start at once
  PlainProducer, // another kernel, with no PDL
};

struct Scene {
  std::int64_t rows = 0;
  Predecessor predecessor = Predecessor::Itself;
  bool is_rounded = false; // the leading input, if it is f32, holds the values of bf16, and so ties often
};

// A schedule serves a whole bucket, behind any kernel. The first scene has `rows`; the others half and twice as many,
// as far as the bucket reaches.
std::vector<Scene> scenes_to_tune(const Spec &spec, std::int64_t rows);

Tensors inputs_of(const Spec &spec, const Scene &scene);

} // namespace moegen
