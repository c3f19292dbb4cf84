#pragma once

#include "Common/KindCases.h"

namespace moegen::test {

// A router alone, with a gate, with a sort, and with both.
std::vector<SpecDraft> router_drafts();

} // namespace moegen::test
