#pragma once

#include <vector>

#include "Cache/Records.h"
#include "Runtime/Gpu.h"
#include "Tuning/Contest.h"
#include "moegen/tune.h"

namespace moegen {

// The row counts to time: those given, or each bucket's typical one. Refuses two that share a bucket.
std::vector<std::int64_t> rows_to_tune(const Spec &spec, std::vector<std::int64_t> given);

void check_tune_options(const Spec &spec, const TuneOptions &options);

// Holds a contest at each row count. Each winner is saved as soon as it is known, so an interruption keeps it.
std::vector<Outcome> tune_spec(const Spec &spec, const Gpu &gpu, const TuneOptions &options);

} // namespace moegen
