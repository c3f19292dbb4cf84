// What each activation reads, and which constants it takes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "moegen/activation.h"

namespace moegen {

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
  std::optional<float> ActivationArgs::*in_args;
  float Constants::*value;
  std::size_t offset; // of that value
  bool positive;
};

#define MOEGEN_CONSTANT(name, positive)                                                                                \
  Constant {                                                                                                           \
    #name, &ActivationSpec::name, &ActivationArgs::name, &Constants::name, offsetof(Constants, name), positive         \
  }
inline constexpr std::array kConstants = {MOEGEN_CONSTANT(limit, true), MOEGEN_CONSTANT(alpha, false),
                                          MOEGEN_CONSTANT(beta, false), MOEGEN_CONSTANT(gate_cap, true),
                                          MOEGEN_CONSTANT(up_cap, true)};
#undef MOEGEN_CONSTANT

bool takes(Formula formula, const Constant &constant);
ActivationSpec with_usual_constants(ActivationSpec spec);
// The spec's, or else the formula's usual ones. Those that it does not take are 0.
Constants constants_of(const ActivationSpec &spec);
// Refuses a value that the constant cannot have.
void check_constant(const Constant &constant, double value);

} // namespace moegen
