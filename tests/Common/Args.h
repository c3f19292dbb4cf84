// Between a public struct of arguments and a launch's frame.
#pragma once

#include "Api/Face.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {

// Sets each member of `args` that the signature has to its value in the frame.
void fill_args(void *args, const std::vector<Member> &members, const Signature &signature, const Frame &frame);

// The call's tensors and sizes. The factors stay unset.
template <class Args> Args args_of(const Spec &spec, const DeviceCall &call) {
  std::vector<Member> members = members_of<Args>();
  std::erase_if(members, [](const Member &member) { return member.form == Member::Form::OptionalFactor; });
  Args args;
  fill_args(&args, members, spec->signature(), call.frame());
  return args;
}

// As the public class of the plan's kind does.
template <class Args> void launch_with(const Plan &plan, const Args &args, void *stream = nullptr) {
  Prepared(std::make_shared<Plan>(plan), members_of<Args>()).launch(&args, stream);
}

} // namespace moegen::test
