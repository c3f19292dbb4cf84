// The steps that the builders of the kinds that pass over whole rows share.
#pragma once

#include "Compiler/KernelBuilder.h"
#include "Kinds/Rows/Quantization.h"
#include "Kinds/Rows/Schedule.h"

namespace moegen {

// The calls that follow are made over this layout. A block may have more `threads` than the schedule needs.
// `is_aligned` says that every tensor is known to take whole vectors.
mlir::Value lay_out_row(moe::KernelBuilder &kernel, const RowWork &work, const RowSchedule &schedule,
                        std::optional<int> threads = {}, bool is_aligned = false);
// For a launch that over_rows() gave. `steps` takes the thread's place in its block's row, and must add the PDL wait.
// It is called twice: for where all tensors are aligned, and for anywhere else.
void build_over_rows(moe::KernelBuilder &kernel, const RowWork &work, const Launch &launch,
                     llvm::function_ref<void(mlir::Value place)> steps);

// Of the argument `matrix`, by its stride if it has one. Finding a share reads nothing.
mlir::Value find_share(moe::KernelBuilder &kernel, mlir::Value place, llvm::StringRef matrix);
mlir::Value load_share(moe::KernelBuilder &kernel, mlir::Value place, mlir::Value share, llvm::StringRef result);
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
