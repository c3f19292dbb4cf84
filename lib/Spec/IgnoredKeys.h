#pragma once

#include "Spec/ConfigKeys.h"
#include "moegen/spec.h"

namespace moegen {

// Disputes the keys that ask for another router than `spec`, which the family's rules gave.
void dispute_ignored_keys(const Config &config, const RouterSpec &spec);

} // namespace moegen
