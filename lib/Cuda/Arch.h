#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace moegen::cuda {

// A compute capability. A cubin runs on its own major version, from its own minor version up.
struct Arch {
  int major = 0;
  int minor = 0;

  // Such as "sm_90". Refuses one before sm_80.
  static Arch parse(std::string_view name);
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool is_supported() const { return major >= 8; }
  [[nodiscard]] bool has_pdl() const { return major >= 9; }

  auto operator<=>(const Arch &) const = default;
};

} // namespace moegen::cuda
