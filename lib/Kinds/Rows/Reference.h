// What the references of the kinds that pass over whole rows share. A kind says what each row should hold, and this
// quantises it in float64, and writes it or judges a kernel's outputs by it.
#pragma once

#include <functional>

#include "Check/Intervals.h"
#include "Kinds/Rows/Quantization.h"

namespace moegen {

using Allowances = std::vector<Allowance>;

// Exactly as `matrix` has them. Its last axis is the row.
Allowances row_of(const Tensor &matrix, std::int64_t row);

// Its values are not yet rounded to the matrix's dtype.
struct ExpectedRow {
  ResultMatrix matrix;
  std::int64_t row;
  Allowances values;
};

// What one of a call's rows gives, in all the outputs.
using ExpectedOf = std::function<std::vector<ExpectedRow>(std::int64_t row)>;

// Over `outputs`, which hold what all other rows should.
Tensors write_rows(const ExpectedOf &expected_of, std::int64_t rows, const Tensors &inputs, Tensors outputs);
Verdict check_rows(const ExpectedOf &expected_of, std::span<const std::int64_t> rows, const Tensors &inputs,
                   const Tensors &outputs);

// Where a scale is, among the elements of `scales`.
std::int64_t scale_index(const ResultMatrix &matrix, const Tensor &scales, std::int64_t row, int group);
// The first of the `idle` rows in which the matrix, or its scales, differ from those of `wanted`.
std::optional<std::int64_t> find_changed_row(const ResultMatrix &matrix, const std::vector<bool> &idle,
                                             const Tensors &outputs, const Tensors &wanted);

} // namespace moegen
