// A fuzz target for each of our parsers.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace moegen::test {

// Gives whether the bytes were accepted. It throws, or crashes, only on a bug: a failure that is not a refusal, or a
// result that breaks what its users rely on.
using FuzzTarget = bool (*)(std::string_view bytes);

// By the name of their folder in corpus/.
const std::map<std::string, FuzzTarget> &fuzz_targets();

} // namespace moegen::test
