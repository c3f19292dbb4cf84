// How the backward kernels spread their work. A warp takes a row, so its sums have one order under every schedule.
#pragma once

#include "Kernel/Launch.h"
#include "Kernel/Limits.h"

namespace moegen {

struct BackwardSchedule {
  int rows_per_block = 4;

  // Its names are such as "backward-rows4".
  static const Space &space() {
    static const Space space = {"backward", {{"rows", {1, 2, 4, 8}}}};
    return space;
  }
  auto knobs() { return std::tie(rows_per_block); }
};

template <class Struct> class WarpForEachRow : public DefinitionOf<Struct> {
public:
  using DefinitionOf<Struct>::DefinitionOf;

  [[nodiscard]] virtual std::string kernel_name() const = 0;

  [[nodiscard]] Spec resolved() const final { return this->spec(); }
  [[nodiscard]] std::vector<const Space *> spaces() const final { return {&BackwardSchedule::space()}; }
  [[nodiscard]] const char *objection(const Schedule & /*schedule*/, const Target & /*target*/) const final {
    return nullptr;
  }
  [[nodiscard]] double penalty(const Part &part, std::int64_t rows, const Target & /*target*/) const final {
    return doublings(part.as<BackwardSchedule>().rows_per_block, rows <= 128 ? 1 : 4);
  }
  [[nodiscard]] std::vector<Launch> launches(const Schedule &schedule, std::int64_t rows,
                                             const Target & /*target*/) const final {
    if (rows == 0)
      return {};
    const int rows_per_block = schedule.get<BackwardSchedule>().value().rows_per_block;
    return {{.spec = this->of_kernels(),
             .schedule = schedule,
             .task = "backward",
             .name = kernel_name(),
             .purpose = "the gradient of a router's logits",
             .threads = 32 * rows_per_block,
             .blocks = ceil_div(Extent::rows(), rows_per_block)}};
  }
};

} // namespace moegen
