// The steps that the builders of the kinds that pass over whole rows share.
#pragma once

#include "Compiler/KernelBuilder.h"
#include "Kinds/Rows/Quantization.h"
#include "Kinds/Rows/Schedule.h"

namespace moegen {

// The calls that follow are made over this layout.
void lay_out_row(moe::KernelBuilder &kernel, const RowWork &work, const RowSchedule &schedule);
// In a grid with a row's blocks for each row.
mlir::Value place_in_own_row(moe::KernelBuilder &kernel);

// Of the argument `matrix`, by its stride if it has one.
mlir::Value load_share(moe::KernelBuilder &kernel, mlir::Value place, llvm::StringRef matrix, llvm::StringRef result);
void store_share(moe::KernelBuilder &kernel, mlir::Value place, mlir::Value row, llvm::StringRef matrix);
mlir::Value round_row(moe::KernelBuilder &kernel, mlir::Value floats, llvm::StringRef result);

// The quantising of one matrix's rows.
class Quantizer {
public:
  // After the PDL wait, since it loads any `tensor_scale`. The matrix has `rows` rows.
  Quantizer(moe::KernelBuilder &kernel, const ResultMatrix &matrix, mlir::Value rows);

  // Where the scales go. It is null if there are none.
  [[nodiscard]] mlir::Value scales() const { return scales_; }
  // Of a rounded row: its bytes and scales, and its bytes alone.
  [[nodiscard]] mlir::Value quantize(mlir::Value row) const;
  [[nodiscard]] mlir::Value bytes_of(mlir::Value quantized) const;
  // Stores a rounded row, as the matrix holds it.
  void store(mlir::Value place, mlir::Value row) const;

private:
  moe::KernelBuilder &kernel_;
  ResultMatrix matrix_;
  mlir::Value scales_;
  mlir::Value tensor_scale_;
};

} // namespace moegen
