// A public struct of arguments, as a plan takes it.
#pragma once

#include "Api/Face.h"
#include "Kernel/Scheduling.h"

namespace moegen::test {

template <class Args> Frame frame_of(const Plan &plan, const Args &args) {
  return Prepared(std::make_shared<Plan>(plan), members_of<Args>()).frame_of(&args);
}

// It has a signature, and is prepared for no row count.
inline Plan plan_with_no_kernels(const Spec &spec) {
  return {spec, Plan::Loader(), Target(), heuristic_schedules(spec), /*only_rows=*/{-1}};
}

} // namespace moegen::test
