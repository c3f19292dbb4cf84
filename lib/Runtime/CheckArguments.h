#pragma once

#include "Kernel/Signature.h"

namespace moegen {

// Refuses, by name, a pointer that is missing or misaligned, a factor that is not finite, too small a workspace, and
// an output that overlaps another tensor. The signature must have completed `frame`. It allocates nothing unless it
// refuses.
void check_arguments(const Signature &signature, const Frame &frame, bool needs_workspace = true);

} // namespace moegen
