// The four kinds of spec, and the parts that a router's may include.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "moegen/activation.h"
#include "moegen/gate.h"
#include "moegen/sort.h"
#include "moegen/spec.h"

namespace moegen {

using AnySpec = std::variant<RouterSpec, GateSpec, SortSpec, ActivationSpec>;

// The values of "kernel", in the variant's order.
inline constexpr std::array kKinds = {"router", "gate", "sort", "activation"};

inline constexpr std::int64_t kMostGateRows = 64;
inline constexpr std::int64_t kMostSlots = std::int64_t{1} << 30;
inline constexpr std::int64_t kLargestSortBlock = 1 << 16;

inline DType gate_dtype(const GateSpec &spec) { return spec.gate_dtype.value_or(spec.hidden_dtype); }
inline bool wants_pdl(const AnySpec &spec) {
  return std::visit([](const auto &held) { return held.pdl; }, spec);
}
int sort_experts(const RouterSpec &spec);

// The spec itself, or that part of a router.
std::optional<GateSpec> gate_of(const AnySpec &spec);
std::optional<SortSpec> sort_of(const AnySpec &spec);
std::optional<RouterSpec> router_of(const AnySpec &spec);
std::optional<ActivationSpec> activation_of(const AnySpec &spec);

RouterSpec without_gate(RouterSpec spec);
RouterSpec without_sort(RouterSpec spec);
RouterSpec router_alone(RouterSpec spec);
// What runs for this many rows: past the handover, a router has no gate.
AnySpec spec_at(const AnySpec &spec, std::int64_t rows);

// That one launch can take.
std::int64_t most_rows(const AnySpec &spec);
// A row count for each bucket that the spec can reach.
std::vector<std::int64_t> typical_rows(const AnySpec &spec);

// Throws an Error that names the field at fault.
void validate(const AnySpec &spec);

} // namespace moegen
