// A launch's arguments as named tensors.
#pragma once

#include <limits>

#include "Kernel/Spec.h"

namespace moegen {

// Refuses, by name, an input that is needed and missing, or has another dtype or shape than the kernel reads.
// Also refuses inputs whose outputs would be too large.
void check_inputs(const Spec &spec, const Tensors &inputs);

std::int64_t rows_of(const Signature &signature, const Tensors &inputs);
// All but the pointers. The inputs must have passed check_inputs().
Frame scalars_of(const Signature &signature, const Tensors &inputs);
// The outputs for these inputs, before the kernels have run: junk, unless `inputs` has what they held.
Tensors blank_outputs(const Signature &signature, const Tensors &inputs);

// Refuses rows that are too many to make up.
void check_sample_size(const Spec &spec, std::int64_t rows);
Tensors sample_inputs(const Spec &spec, std::int64_t rows, Sample sample, std::uint64_t seed);

// Judges every row against the float64 reference.
inline Verdict check_outputs(const Spec &spec, const Tensors &inputs, const Tensors &outputs) {
  return spec->check(inputs, outputs, std::numeric_limits<std::int64_t>::max());
}

// `spec`, or its shortcut if a call with these inputs takes that.
Spec spec_that_reads(const Spec &spec, const Tensors &inputs);

} // namespace moegen
