// Which rows of a buffer in expert order are padding.
#pragma once

#include "Kernel/Spec.h"
#include "moegen/rows.h"

namespace moegen {

template <> inline constexpr std::array kNames<Padding> = {"none", "indexed", "masked"};

void check_padding(Padding padding, int experts);
// `m_indices` or `counts`, for a buffer of that many rows.
void add_padding_arguments(Signature &signature, Padding padding, int experts, const Extent &rows);
// For each of the buffer's rows, by whichever of those `inputs` has.
std::vector<bool> find_padding(Padding padding, const Tensors &inputs, std::int64_t rows);

} // namespace moegen
