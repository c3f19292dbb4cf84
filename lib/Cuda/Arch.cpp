#include "Cuda/Arch.h"

#include <charconv>

#include "Support/Errors.h"

namespace moegen::cuda {

Arch Arch::parse(std::string_view name) {
  constexpr std::string_view kPrefix = "sm_";
  int number = 0;
  if (name.starts_with(kPrefix))
    std::from_chars(name.begin() + kPrefix.size(), name.end(), number);
  const Arch arch = {number / 10, number % 10};
  if (arch.name() != name || !arch.is_supported())
    refuse("arch must be sm_80 or later, such as sm_90, with no letter after it, not ", quote(name));
  return arch;
}

std::string Arch::name() const { return cat("sm_", major, minor); }

} // namespace moegen::cuda
