// The words that stand for enumerators in JSON, flags and messages.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace moegen {

// Each enumeration's owner gives its words, in the order of the enumerators.
template <class Enum> inline constexpr auto kNames = nullptr;

template <class Enum> constexpr std::string_view name_of(Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < kNames<Enum>.size() ? kNames<Enum>[index] : "invalid";
}

} // namespace moegen
