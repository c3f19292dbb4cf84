// Compiling with NVRTC. Nothing here initialises CUDA.
#pragma once

#include <string>
#include <vector>

#include "Cuda/Arch.h"
#include "Cuda/NvrtcLibrary.h"

namespace moegen::cuda {

struct Compiled {
  std::string cubin;
  std::string ptx;
  int registers = 0;    // a thread
  int local_bytes = 0;  // a thread's stack frame, spills included
  int shared_bytes = 0; // a block's static shared memory
};

// The options that shape the code. They are known without loading NVRTC.
std::vector<std::string> compile_options(Arch arch);

// For `arch`, or the earlier minor version that nvrtc_for() settles on.
Compiled compile(const std::string &source, Arch arch);
// For this NVRTC's target.
Compiled compile(const std::string &source, const Nvrtc &api);

// Such as "13.0".
std::string version_name(int version);

} // namespace moegen::cuda
