// The sort, done plainly.
#pragma once

#include "Reference/Verdict.h"
#include "Tensor/Tensor.h"
#include "moegen/sort.h"

namespace moegen {

Tensors sort_exactly(const SortSpec &spec, const Tensors &inputs);

// `sorted_ids` may be longer than it has to be.
Verdict check_sort(const SortSpec &spec, const Tensors &inputs, const Tensors &outputs);

} // namespace moegen
