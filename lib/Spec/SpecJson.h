#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "Support/Json.h"
#include "moegen/spec.h"

namespace moegen {

struct SpecField {
  std::string_view name;
  std::string_view help;
  bool is_switch;
};

// Every field but `version`, for those who offer them under other names, such as flags.
std::vector<SpecField> spec_fields();

// Sets the fields that a JSON object names. The result is not validated, since more overrides may follow.
void apply_fields(RouterSpec &spec, const Json &fields);

// Validates a spec that was put together from fields.
void check_complete(const RouterSpec &spec);

// Every field.
Json spec_to_json(const RouterSpec &spec);
// Only those that are not at their defaults, so that a field added later does not change it.
Json changed_fields(const RouterSpec &spec);

// The spec without its launch arguments. Specs that share their kernels give equal ones.
RouterSpec kernel_spec(RouterSpec spec);

// A row count of at least 1.
std::int64_t as_rows(const Json &value, std::string_view field);

} // namespace moegen
