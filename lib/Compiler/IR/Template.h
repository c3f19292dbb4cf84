#pragma once

namespace moegen::moe {

// A function or a class of the device library, and what the CUDA says of its use.
struct Template {
  const char *header; // under templates/
  const char *name;   // in the namespace moe
  const char *comment = "";
};

} // namespace moegen::moe
