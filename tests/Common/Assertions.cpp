#include "Common/Assertions.h"

#include <algorithm>

#include "Check/ArgumentTensors.h"

namespace moegen::test {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) == std::string_view::npos)
    return AssertionFailure() << '"' << part << "\" is not in: " << text.substr(0, 2000);
  return AssertionSuccess() << '"' << part << "\" is there";
}

AssertionResult fails(ErrorKind kind, std::string_view part, const std::function<void()> &work) {
  try {
    work();
  } catch (const Error &error) {
    if (error.kind() != kind)
      return AssertionFailure() << "an error of another kind: " << error.what();
    return contains(error.what(), part);
  }
  return AssertionFailure() << "no error, where one with \"" << part << "\" was expected";
}

AssertionResult refuses(std::string_view part, const std::function<void()> &work) {
  return fails(ErrorKind::InvalidInput, part, work);
}

AssertionResult routes_right(const Spec &spec, const Tensors &inputs, const Tensors &outputs) {
  const Verdict verdict = check_outputs(spec, inputs, outputs);
  if (verdict.fault)
    return AssertionFailure() << *verdict.fault;
  return verdict.rows > 0 ? AssertionSuccess() : AssertionFailure() << "there were no rows to check";
}

AssertionResult same_bits(const Tensors &actual, const Tensors &expected) {
  for (const auto &[name, tensor] : expected) {
    const std::string &bytes = actual.at(name).bytes;
    if (bytes != tensor.bytes)
      return AssertionFailure() << name << " differs from byte "
                                << std::ranges::mismatch(bytes, tensor.bytes).in1 - bytes.begin();
  }
  return AssertionSuccess();
}

} // namespace moegen::test
