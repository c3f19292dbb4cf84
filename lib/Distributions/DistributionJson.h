#pragma once

#include <string_view>

#include "Distributions/Source.h"

namespace moegen {

// The remedy for the forms that only the Python package reads.
inline constexpr std::string_view kConvertInPython =
    "the Python package reads that, and its `moegen-load convert` makes JSON of it";

// One distribution, a list of layers, the versioned object that holds such a list, or SGLang's recorder's dump.
void read_json_source(std::string_view text, Source &source);

} // namespace moegen
