#include "Keywords.h"

#include <algorithm>

#include "Kinds/Registry.h"
#include "Support/Errors.h"

namespace moegen::python {
namespace {

std::vector<std::string> names_of(const std::vector<Argument> &arguments) {
  std::vector<std::string> names(arguments.size());
  std::ranges::transform(arguments, names.begin(), &Argument::name);
  return names;
}

} // namespace

Keywords::Keywords(const Spec &of) : spec(of), signature(of->signature()) {
  for (const Argument &argument : signature.arguments()) {
    if (argument.role == Role::Output && !argument.is_optional)
      outputs.push_back(argument);
    else if (argument.role != Role::Size && argument.role != Role::Stride && argument.role != Role::Workspace)
      named.push_back(argument);
  }
}

std::size_t Keywords::index_of(std::string_view name) const {
  const auto found = std::ranges::find(named, name, &Argument::name);
  if (found == named.end())
    refuse("this spec takes no ", quote(name), "; it takes ", join(names_of(named), ", "));
  return found - named.begin();
}

void Keywords::check_left_out(std::string_view name) const {
  if (!argument_names().contains(name))
    refuse("unknown argument ", quote(name), "; did you mean '", nearest(name, names_of(named)), "'?");
}

} // namespace moegen::python
