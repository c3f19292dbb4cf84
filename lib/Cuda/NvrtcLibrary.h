// Choosing and loading an NVRTC. Nothing here initialises CUDA.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "Cuda/Arch.h"

namespace moegen::cuda {

struct Nvrtc {
  using Program = void *;
  struct Output {
    int (*size)(Program, std::size_t *);
    int (*get)(Program, char *);
  };

  int (*create)(Program *, const char *, const char *, int, const char *const *, const char *const *);
  int (*destroy)(Program *);
  int (*compile)(Program, int, const char *const *);
  Output log, ptx, cubin;

  int version; // as 1000 * major + 10 * minor
  std::string path;
  Arch target; // the one asked for, or an earlier minor version if no NVRTC has that
};

// The best NVRTC whose code runs on `arch`, and loads under this driver if one is given. Throws, saying what to do, if
// there is none.
const Nvrtc &nvrtc_for(Arch arch, std::optional<int> driver_version = std::nullopt);

} // namespace moegen::cuda
