#ifndef MOEGEN_BALANCE_BACKWARD_H
#define MOEGEN_BALANCE_BACKWARD_H

#include "moegen/balance.h"

namespace moegen {

// From the gradients of a Balance's sums to that of its logits. It is made as BalanceBackwardSpec{balance_spec}.
struct BalanceBackwardSpec : BalanceSpec {};

// The first five are as in BalanceArgs. New fields are added at the end.
struct BalanceBackwardArgs {
  std::int64_t rows = 0;
  const void *logits = nullptr;
  std::int64_t row_stride = 0;
  const std::int32_t *valid_rows = nullptr;
  const std::uint8_t *is_padding = nullptr;
  const float *prob_sum_grads = nullptr; // [sequences, experts]
  const float *z_sum_grads = nullptr;    // [sequences]
  void *logit_grads = nullptr;           // out: [rows, experts]
};

// That backward pass, ready to launch. Router's comments hold for it.
class MOEGEN_EXPORT BalanceBackward {
public:
  BalanceBackward(const BalanceBackwardSpec &spec, int device, const PrepareOptions &options = {});

  [[nodiscard]] const BalanceBackwardSpec &spec() const;
  void launch(const BalanceBackwardArgs &args, void *stream) const;

private:
  std::shared_ptr<const Prepared> prepared_;
};

MOEGEN_EXPORT void tune(const BalanceBackwardSpec &spec, int device, const TuneOptions &options = {});

} // namespace moegen

#endif
