// What takes a launch's place in tests that have no GPU.
#pragma once

#include "Keywords.h"

namespace moegen::python {

// Makes a launch's checks, and then writes the float64 reference's outputs. The pointers are the host's.
void stand_in_for_launch(const Keywords &keywords, Frame frame);

} // namespace moegen::python
