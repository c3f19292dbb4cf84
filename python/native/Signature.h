// What a call from Python takes and returns, read off a spec's argument lists.
#pragma once

#include <string_view>
#include <vector>

#include "Spec/Arguments.h"

namespace moegen::python {

struct Signature {
  explicit Signature(AnySpec any_spec);

  // Refuses a name that this spec does not take.
  [[nodiscard]] std::size_t keyword_index(std::string_view name) const;
  // A keyword that is None may be one that this spec does not take, but not a misspelt one.
  void check_left_out(std::string_view name) const;

  AnySpec spec;
  BoundArgs usual;
  ArgumentsByRows arguments;
  std::vector<Argument> keywords; // what the caller may name; sizes and strides come from the tensors
  std::vector<Argument> outputs;  // what is returned, in order
  std::vector<std::string> keywords_of_kind;
};

} // namespace moegen::python
