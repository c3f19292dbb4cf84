// NVRTC, loaded on first use. Nothing here initialises CUDA.
#pragma once

#include <string>
#include <vector>

#include "Cuda/Arch.h"

namespace moegen::cuda {

struct Compiled {
  std::string cubin;
  std::string ptx;
  int registers = 0;   // a thread
  int local_bytes = 0; // a thread's stack frame, spills included
};

// The options that shape the code. They are known without loading NVRTC.
std::vector<std::string> compile_options(Arch arch);

// These throw, saying what to do, if NVRTC cannot be found.
Compiled compile(const std::string &source, Arch arch);
// As 1000 * major + 10 * minor.
int nvrtc_version();
std::string nvrtc_path();
// Prefers an NVRTC whose cubins this driver can load, and throws if the one that is found is newer.
void require_nvrtc_for(int driver_version);

// Such as "13.0".
std::string version_name(int version);

} // namespace moegen::cuda
