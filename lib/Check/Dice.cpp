#include "Check/Dice.h"

#include <algorithm>

#include "Tensor/DType.h"

namespace moegen {

Tensor filled(DType dtype, std::vector<std::int64_t> shape, const std::function<double()> &next) {
  Tensor tensor = Tensor::zeros(dtype, std::move(shape));
  const std::int64_t size = tensor.size();
  for (std::int64_t i = 0; i < size; ++i)
    tensor.set(i, next());
  return tensor;
}

Tensor Dice::normal_matrix(DType dtype, std::int64_t rows, std::int64_t columns, double deviation) {
  // Rows are windows on one pool, which is far quicker than drawing every element of a large matrix.
  const std::int64_t windows = std::clamp<std::int64_t>(rows * columns, 1, 1 << 18);
  const Tensor pool = filled(dtype, {windows + columns}, [&] { return normal(deviation); });
  const std::size_t width = size_of(dtype);
  Tensor matrix = {dtype, {rows, columns}, {}};
  matrix.bytes.reserve(rows * columns * width);
  for (std::int64_t row = 0; row < rows; ++row)
    matrix.bytes.append(pool.bytes, between(0, windows) * width, columns * width);
  return matrix;
}

} // namespace moegen
