#include "Kinds/Balance/Build.h"
#include "Kinds/BalanceBackward/Spec.h"

namespace moegen {

void BalanceBackwardDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  using mlir::Value;
  constexpr const char *kHeader = "balance/backward.cuh";
  const auto read = [&](llvm::StringRef name) { return moe::reads(kernel.argument(name)); };
  const Value rows = kernel.argument("rows");
  moe::lay_out_sequences(kernel, spec(), launch.threads / 32);
  const Value row = kernel.call({"core/layout.cuh", "this_row"}, {rows}, {.result = "row", .early = true});
  kernel.wait();
  const Value loaded = kernel.call({"backward/softmax.cuh", "load_every_logit"},
                                   {row, read("logits"), kernel.argument("row_stride")}, {.result = "loaded"});
  const Value given = kernel.call({kHeader, "load_sum_gradients", "Load the gradients of this row's sequence."},
                                  {row, rows, read("prob_sum_grads")}, {.result = "given"});
  const Value x = kernel.call({"backward/slopes.cuh", "lower_nan"}, {loaded}, {.result = "x"});
  const Value softmax = spec().score == kSoftmax || spec().z_loss
                            ? kernel.call({"backward/softmax.cuh", "sum_softmax"}, {x}, {.result = "softmax"})
                            : Value();
  Value gradients;
  if (spec().score == kSoftmax) {
    gradients = kernel.call({kHeader, "through_softmax"}, {x, softmax, given}, {.result = "gradients"});
  } else {
    const moe::Curve scores = moe::trace(kernel, score_function(spec().score), x, "scores");
    gradients =
        kernel.call({kHeader, "through_normalized"}, {scores.values, scores.slopes, given}, {.result = "gradients"});
  }
  if (spec().z_loss)
    gradients = kernel.call({kHeader, "add_z_loss"}, {row, rows, gradients, x, softmax, read("z_sum_grads")},
                            {.result = "with_z_loss"});
  kernel.call({kHeader, "store_live_gradients", "Padding gets 0."},
              {row, gradients, x, moe::writes(kernel.argument("logit_grads")), read("valid_rows"), read("is_padding")});
}

} // namespace moegen
