#pragma once

#include "Kinds/Balance/Spec.h"
#include "Kinds/RouterBackward/Build.h"

namespace moegen::moe {

// A warp for each row, and the rows in sequences. The calls that follow are made over it.
void lay_out_sequences(KernelBuilder &kernel, const BalanceSpec &spec, int rows_per_block);

} // namespace moegen::moe
