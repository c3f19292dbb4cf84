// Finding NVIDIA's libraries and programs.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace moegen::cuda {

// Folders that may hold a lib, lib64 or bin of NVIDIA's: toolkits first, then pip wheels.
std::vector<std::filesystem::path> toolkit_folders();

// SASS, by nvdisasm.
std::string disassemble(std::string_view cubin);

} // namespace moegen::cuda
