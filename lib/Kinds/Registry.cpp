#include "Kinds/Registry.h"

#include <algorithm>

#include "Kinds/Activation/Spec.h"
#include "Kinds/Balance/Spec.h"
#include "Kinds/BalanceBackward/Spec.h"
#include "Kinds/Combine/Spec.h"
#include "Kinds/Dispatch/Spec.h"
#include "Kinds/Gate/Spec.h"
#include "Kinds/Norm/Spec.h"
#include "Kinds/Router/Spec.h"
#include "Kinds/RouterBackward/Spec.h"
#include "Kinds/Sort/Spec.h"
#include "Support/Errors.h"

namespace moegen {

std::span<const Kind *const> kinds() {
  static const std::array all = {&router_kind(),  &gate_kind(),
                                 &sort_kind(),    &activation_kind(),
                                 &norm_kind(),    &dispatch_kind(),
                                 &combine_kind(), &router_backward_kind(),
                                 &balance_kind(), &balance_backward_kind()};
  static_assert(std::tuple_size_v<decltype(all)> == MOEGEN_KIND_FOLDERS, "each folder of lib/Kinds is listed here");
  return all;
}

const Kind &kind_named_in(const Json &fields) {
  if (!fields.is_object() || !fields.contains("kernel"))
    return **std::ranges::find_if(kinds(), &Kind::is_default);
  const std::string word = as_string(fields["kernel"], "kernel");
  std::vector<std::string_view> names;
  for (const Kind *kind : kinds())
    if (names.emplace_back(kind->name) == usual_spelling(word))
      return *kind;
  refuse("kernel must be one of ", join(names, ", "), ", not ", quote(word));
}

Spec spec_from_json(const Json &fields) {
  const Spec spec = kind_named_in(fields).blank->with(fields);
  check_complete(spec);
  return spec;
}

Spec stored_spec_from_json(const Json &fields) {
  const Spec spec = kind_named_in(fields).blank->with(fields)->of_kernels();
  check_complete(spec);
  return spec;
}

std::vector<Field> every_field() {
  std::vector<Field> fields;
  for (const Kind *kind : kinds())
    for (const Field &field : kind->fields)
      if (std::ranges::count(fields, field.name, &Field::name) == 0)
        fields.push_back(field);
  return fields;
}

const std::unordered_set<std::string_view> &argument_names() {
  static const std::unordered_set<std::string_view> names = [] {
    std::unordered_set<std::string_view> all;
    for (const Kind *kind : kinds()) {
      const Signature signature = kind->blank->signature();
      all.insert(signature.unused_names().begin(), signature.unused_names().end());
      for (const Argument &argument : signature.listed())
        all.insert(argument.name);
    }
    return all;
  }();
  return names;
}

} // namespace moegen
