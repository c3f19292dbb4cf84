#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "Tensor/Tensor.h"

namespace moegen {

// Tensors that are not `wanted` are skipped, whatever their dtype.
Tensors parse_safetensors(std::string_view bytes, const std::function<bool(const std::string &)> &wanted);
Tensors read_safetensors(const std::filesystem::path &path, const std::function<bool(const std::string &)> &wanted);

std::string to_safetensors(const Tensors &tensors);

} // namespace moegen
