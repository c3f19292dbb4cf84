// What a call from Python takes and returns, read off a spec's signature.
#pragma once

#include <string_view>
#include <vector>

#include "Kernel/Spec.h"

namespace moegen::python {

struct Keywords {
  explicit Keywords(const Spec &of);

  // Refuses a name that this spec does not take.
  [[nodiscard]] std::size_t index_of(std::string_view name) const;
  // A keyword that is None may be one that this spec does not take, but not a misspelt one.
  void check_left_out(std::string_view name) const;

  Spec spec;
  Signature signature;
  std::vector<Argument> named;   // what the caller may name; sizes and strides come from the tensors
  std::vector<Argument> outputs; // what is returned, in order
};

} // namespace moegen::python
