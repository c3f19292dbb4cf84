// The sources that are a word or a formula, such as `uniform` and `zipf:1.2`.
#pragma once

#include <optional>
#include <string_view>

#include "Distributions/Distribution.h"

namespace moegen {

inline constexpr std::string_view kNamedForms =
    "real, uniform, balanced, zipf:S, lognormal:SIGMA, hot:N:SHARE, spread:N:SHARE or rank:RANKS:SHARE";

// Nothing, if it is no such name. One whose numbers are wrong is refused.
std::optional<LayerDistribution> named_distribution(std::string_view source, int experts);

// Whether a word in lower case has the form of one.
bool is_source_name(std::string_view name);

} // namespace moegen
