#pragma once

#include "Kinds/Norm/Spec.h"
#include "Kinds/Rows/Build.h"

namespace moegen {

// The residual's addition and the norm, as steps of any kernel that is laid out by rows. Its methods are called in
// order.
class NormBuilder {
public:
  // Before the PDL wait. `parts` blocks share the row.
  NormBuilder(moe::KernelBuilder &kernel, const NormSpec &spec, mlir::Value place, int parts);

  // After the wait, and before anything that waits for a load.
  void load();
  // Of a rounded row. Without a norm, it gives that row with any residual, rounded.
  mlir::Value add_residual(mlir::Value hidden);
  // Stores all of the norm's outputs, and gives the normed row.
  mlir::Value normalize(mlir::Value hidden);
  // Then, one over the row's root mean square.
  [[nodiscard]] mlir::Value inverse() const { return inverse_; }

private:
  moe::KernelBuilder &kernel_;
  NormSpec spec_;
  mlir::Value place_, mail_, weights_, residual_, sums_, inverse_;
  std::optional<Quantizer> quantizer_;
};

} // namespace moegen
