#pragma once

#include <span>
#include <string_view>

namespace moegen {

// A file that moegen_embed() in cmake/Embed.cmake put in the binary.
struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};
using EmbeddedFiles = std::span<const EmbeddedFile>;

} // namespace moegen
