// What each activation reads, and which constants it takes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "Support/Names.h"
#include "moegen/activation.h"

namespace moegen {

template <>
inline constexpr std::array kNames<Formula> = {"silu_and_mul", "gelu_and_mul", "gelu_tanh_and_mul",
                                               "relu2",        "swigluoai",    "swigluoai_uninterleave",
                                               "swiglustep",   "clamped_silu", "situ"};

// Where g and u lie in a row of the input. The templates number them alike.
enum class InputForm : std::uint8_t { Halves, Pairs, Ungated };

InputForm input_form(Formula formula);
int input_columns(const ActivationSpec &spec);

struct Constants {
  float limit = 0;
  float alpha = 0;
  float beta = 0;
  float gate_cap = 0;
  float up_cap = 0;
};

struct Constant {
  std::string_view name;
  std::optional<double> ActivationSpec::*in_spec;
  float Constants::*value;
  void (*check)(std::string_view name, double value); // refuses one that it cannot have
};

std::span<const Constant> every_constant();

bool takes(Formula formula, const Constant &constant);
ActivationSpec with_usual_constants(ActivationSpec spec);
// The spec's, or else the formula's usual ones. Those that it does not take are 0.
Constants constants_of(const ActivationSpec &spec);

} // namespace moegen
