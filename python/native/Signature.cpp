#include "Signature.h"

#include <algorithm>

#include "Spec/Binding.h"
#include "Support/Errors.h"

namespace moegen::python {
namespace {

bool is_keyword(const Argument &argument) {
  if (argument.role == Role::Scalar)
    return argument.dtype == DType::F32 || is_given_as_tensor(argument) || argument.name == "sorted_length";
  return argument.role != Role::Output;
}

} // namespace

Signature::Signature(AnySpec any_spec) : spec(std::move(any_spec)), usual(usual_arguments(spec)), arguments(spec) {
  for (const Argument &argument : any_arguments_of(spec)) {
    if (is_keyword(argument))
      keywords.push_back(argument);
    else if (argument.role == Role::Output)
      outputs.push_back(argument);
  }
  for (const Argument &argument : arguments_of_kind(spec))
    if (is_keyword(argument))
      keywords_of_kind.emplace_back(argument.name);
}

void Signature::check_left_out(std::string_view name) const {
  if (std::ranges::find(keywords_of_kind, name) == keywords_of_kind.end())
    refuse("unknown argument ", quote(name), "; did you mean '", nearest(name, keywords_of_kind), "'?");
}

std::size_t Signature::keyword_index(std::string_view name) const {
  const auto found = std::ranges::find(keywords, name, &Argument::name);
  if (found != keywords.end())
    return found - keywords.begin();
  std::vector<std::string_view> names;
  names.reserve(keywords.size());
  for (const Argument &keyword : keywords)
    names.push_back(keyword.name);
  refuse("this spec takes no ", quote(name), "; it takes ", join(names, ", "));
}

} // namespace moegen::python
