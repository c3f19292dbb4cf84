#include "Common/Args.h"

namespace moegen::test {

void fill_args(void *args, const std::vector<Member> &members, const Signature &signature, const Frame &frame) {
  for (const Member &member : members) {
    const Argument *argument = signature.find(member.name);
    if (argument == nullptr)
      continue;
    const ArgumentValue &value = frame[argument->slot];
    const auto write = [&](const auto &held) {
      std::memcpy(static_cast<char *>(args) + member.offset, &held, sizeof(held));
    };
    if (member.form == Member::Form::Indices) {
      Indices indices;
      indices.data = value.pointer();
      indices.element_bytes = value.element_bytes();
      write(indices);
    } else if (member.form == Member::Form::OptionalFactor) {
      write(std::optional(value.as<float>()));
    } else {
      write(value.integer());
    }
  }
}

} // namespace moegen::test
