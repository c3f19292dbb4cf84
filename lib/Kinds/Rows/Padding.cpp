#include "Kinds/Rows/Padding.h"

#include "Kernel/FieldChecks.h"

namespace moegen {

void check_padding(Padding padding, int experts) {
  check_known("padding", padding);
  if (padding == Padding::Masked)
    check_range("experts", experts, 1, kMostExperts);
  else if (experts != 0)
    refuse("experts needs padding to be masked, not ", name_of(padding));
}

void add_padding_arguments(Signature &signature, Padding padding, int experts, const Extent &rows) {
  signature.add_if(padding == Padding::Indexed, {"m_indices", Role::Input, DType::I32, {rows}});
  signature.add_if(padding == Padding::Masked, {"counts", Role::Input, DType::I32, {experts}});
}

std::vector<bool> find_padding(Padding padding, const Tensors &inputs, std::int64_t rows) {
  std::vector<bool> is_padding(rows);
  if (padding == Padding::None)
    return is_padding;
  const Tensor &marks = inputs.at(padding == Padding::Masked ? "counts" : "m_indices");
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t capacity = (rows + marks.size() - 1) / marks.size();
    is_padding[row] =
        padding == Padding::Masked ? row % capacity >= marks.integer(row / capacity) : marks.integer(row) < 0;
  }
  return is_padding;
}

} // namespace moegen
