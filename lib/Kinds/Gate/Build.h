#pragma once

#include "Compiler/KernelBuilder.h"
#include "Kinds/Gate/Schedule.h"

namespace moegen::moe {

// A gate's stages, in a kernel of its own or at the start of a router's. Its methods are called in order.
class GateBuilder {
public:
  // Adds the stages that can run before the PDL wait. With `fold`, the operand is (hidden + residual) * norm_weights,
  // or with an `offset` 1 plus those.
  struct Fold {
    bool offset;
  };
  GateBuilder(KernelBuilder &kernel, const GateSpec &spec, const Launch &launch, std::optional<Fold> fold = {});

  // The rest of a kernel of its own.
  void build();

  // In a router, after the wait: the work of a launch's first blocks, which end with it, if it has such blocks.
  void post_parts();
  // Null unless it has.
  [[nodiscard]] mlir::Value mail() const { return mail_; }
  // The block's logits in shared memory, `rows` rows unless it is a whole tile's. `factor` may be null.
  mlir::Value logits(int rows, mlir::Value factor = {});

private:
  [[nodiscard]] mlir::Value given(llvm::StringRef name) const { return kernel_.argument(name); }
  [[nodiscard]] bool multiplies() const;
  [[nodiscard]] std::vector<TemplateArgument> shape() const;
  [[nodiscard]] std::vector<Input> hidden() const;
  void prepare_slices();
  void prepare_tile();
  void start();
  void project_slices();

  KernelBuilder &kernel_;
  GateSpec spec_;
  const Launch &launch_;
  GateSchedule schedule_;
  std::optional<Fold> fold_;
  mlir::Value layout_, states_, slices_, places_, weights_, bias_, ring_, mail_;
};

} // namespace moegen::moe
