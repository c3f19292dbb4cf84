#pragma once

#include "Kinds/Rows/Schedule.h"

namespace moegen {

inline Argument hidden_argument(DType dtype, int hidden_size) {
  return {.name = "hidden",
          .role = Role::Input,
          .dtype = dtype,
          .shape = {Extent::rows(), hidden_size},
          .stride = Extent::size("hidden_stride"),
          .leads = true,
          .hint = "see hidden_dtype and hidden_size"};
}

// For a kind that is one kernel under a RowSchedule, and has no field that follows from others.
template <class Struct> class RowDefinitionOf : public DefinitionOf<Struct> {
public:
  using DefinitionOf<Struct>::DefinitionOf;

  [[nodiscard]] virtual RowWork work() const = 0;

  [[nodiscard]] Spec resolved() const final { return this->spec(); }
  [[nodiscard]] std::vector<const Space *> spaces() const final { return {&RowSchedule::space()}; }
  [[nodiscard]] const char *objection(const Schedule &schedule, const Target &target) const final {
    return row_objection(work(), schedule, target);
  }
  [[nodiscard]] double penalty(const Part &part, std::int64_t rows, const Target & /*target*/) const final {
    return row_penalty(work(), part.as<RowSchedule>(), rows);
  }
  [[nodiscard]] std::int64_t most_timed_rows() const final { return (1 << 29) / work().width / work().slots; }
  // Every row count runs the same kernel, and this one has every kind of hard row.
  [[nodiscard]] std::int64_t hard_rows(std::int64_t /*timed*/) const final { return 19; }
};

} // namespace moegen
