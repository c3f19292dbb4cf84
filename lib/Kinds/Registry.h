// Every kind of kernel, and what takes knowing them all.
#pragma once

#include <unordered_set>

#include "Kernel/SpecJson.h"

namespace moegen {

std::span<const Kind *const> kinds();

// The one that "kernel" names, or else the default.
const Kind &kind_named_in(const Json &fields);
// A valid spec of that kind.
Spec spec_from_json(const Json &fields);
// The same as of_kernels() gives it, from a tuning record or a manifest.
Spec stored_spec_from_json(const Json &fields);

// Each name once, for those who offer them in another form, such as flags.
std::vector<Field> every_field();
// Of any spec of any kind.
const std::unordered_set<std::string_view> &argument_names();

} // namespace moegen
