// Random legal specs and schedules. Each is a function of its dice alone.
#pragma once

#include "Reference/Dice.h"
#include "Spec/Schedule.h"

namespace moegen::test {

inline constexpr std::array kRandomKinds = {"router", "gate+router", "router+sort", "gate+router+sort",
                                            "gate",   "sort",        "activation"};

// What a device can get through in a moment.
struct Sizes {
  int experts;
  int hidden_size;
  int width;
  int rows;
};

// From 1 to `most`: as often small as large, and often at or beside a power of two.
int random_size(Dice &dice, int most);
AnySpec random_spec(Dice &dice, std::string_view kind, const Sizes &most);
// Any legal one, with all its parts varied at once.
Schedule random_schedule(Dice &dice, const AnySpec &spec);

} // namespace moegen::test
