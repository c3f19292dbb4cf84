#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "Spec/AnySpec.h"
#include "Support/Json.h"

namespace moegen {

struct SpecField {
  std::string_view name;
  std::string_view help;
  bool is_switch;
};

// Every field of any kind but `version` and `kernel`, for those who offer them under other names, such as flags.
std::vector<SpecField> spec_fields();

// One of the kind that `fields` name, with nothing set.
AnySpec blank_spec(const Json &fields);
// Sets the fields that a JSON object names. The result is not validated, since more overrides may follow.
void apply_fields(RouterSpec &spec, const Json &fields);
void apply_fields(AnySpec &spec, const Json &fields);

// Validates a spec that was put together from fields.
void check_complete(const AnySpec &spec);
// All three steps.
AnySpec spec_from_json(const Json &fields);
// The same as kernel_spec() gives it, from a tuning record or a manifest.
AnySpec stored_spec_from_json(const Json &fields);

// Every field. An optional one that was not set is null.
Json spec_to_json(const AnySpec &spec);
// The same, with the values that the kernels use in place of those nulls.
Json resolved_json(AnySpec spec);
// Only those that are not at their defaults, so that a field added later does not change it.
Json changed_fields(const AnySpec &spec);
// Those, and the optional ones that were set to what they would have been anyway.
Json chosen_fields(const AnySpec &spec);

// The spec without its launch arguments. Specs that share their kernels give equal ones.
AnySpec kernel_spec(const AnySpec &spec);

// A row count of at least 1.
std::int64_t as_rows(const Json &value, std::string_view field);

} // namespace moegen
