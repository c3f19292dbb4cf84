// Random legal specs and schedules. Each is a function of its dice alone.
#pragma once

#include "Check/Dice.h"
#include "Kernel/Scheduling.h"

namespace moegen::test {

// What a device can get through in a moment.
struct Sizes {
  int experts;
  int hidden_size;
  int width;
  int rows;
};

// The names of every kind's drafts, such as "gate" and "gate+router".
std::vector<std::string_view> random_kinds();
Spec random_spec(Dice &dice, std::string_view kind, const Sizes &most);
// Any legal one, with all its parts varied at once.
Schedule random_schedule(Dice &dice, const Spec &spec, const Target &target = {});

// For the drafts. This one is from 1 to `most`: as often small as large, and often at or beside a power of two.
int random_size(Dice &dice, int most);

inline int between(Dice &dice, int lowest, int highest) { return static_cast<int>(dice.between(lowest, highest)); }

template <class Value> Value pick(Dice &dice, std::initializer_list<Value> values) {
  return values.begin()[dice.between(0, std::ssize(values) - 1)];
}

template <class Enum> Enum any(Dice &dice) { return static_cast<Enum>(dice.between(0, std::ssize(kNames<Enum>) - 1)); }

inline DType float_type(Dice &dice) { return pick(dice, {DType::F32, DType::BF16, DType::F16}); }
inline DType id_type(Dice &dice) { return pick(dice, {DType::I32, DType::U32, DType::I64}); }

} // namespace moegen::test
