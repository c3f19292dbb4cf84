// A spec of any kind as JSON. Reading one whose kind is not yet known is the registry's job.
#pragma once

#include <string>
#include <string_view>

#include "Kernel/Spec.h"
#include "Support/Json.h"

namespace moegen {

// Every field. An optional one that was not set is null.
Json spec_to_json(const Spec &spec);
// The same, with the values that the kernels use in place of those nulls.
Json resolved_json(const Spec &spec);
// Only those that were set, so that a field added later does not change it.
Json changed_fields(const Spec &spec);

// Validates a spec that was put together from fields.
void check_complete(const Spec &spec);

// In lower case and with underscores, and a dtype by its short name.
std::string usual_spelling(std::string_view word);

// A row count of at least 1.
std::int64_t as_rows(const Json &value, std::string_view field);

} // namespace moegen
