#include "Spec/AnySpec.h"

#include <algorithm>

#include "Spec/Buckets.h"
#include "Spec/Meaning.h"

namespace moegen {
namespace {

template <class Spec> std::optional<Spec> if_it_is(const AnySpec &spec) {
  const Spec *held = std::get_if<Spec>(&spec);
  return held == nullptr ? std::nullopt : std::optional(*held);
}

} // namespace

int sort_experts(const RouterSpec &spec) {
  return spec.sort_experts.value_or(
      spec.shared_experts == 0 ? spec.experts : std::max(spec.experts, shared_id(spec) + spec.shared_experts));
}

std::optional<GateSpec> gate_of(const AnySpec &spec) {
  const auto *router = std::get_if<RouterSpec>(&spec);
  if (router == nullptr || router->hidden_size == 0)
    return if_it_is<GateSpec>(spec);
  return GateSpec{router->experts,      router->hidden_size, router->hidden_dtype,   router->gate_dtype,
                  router->logits_dtype, router->pdl,         router->constant_tables};
}

std::optional<SortSpec> sort_of(const AnySpec &spec) {
  const auto *router = std::get_if<RouterSpec>(&spec);
  if (router == nullptr || router->sort == Sort::None)
    return if_it_is<SortSpec>(spec);
  return SortSpec{sort_experts(*router), output_columns(*router), router->sort, router->sort_map,
                  router->ids_dtype,     router->weights_dtype,   router->pdl};
}

std::optional<RouterSpec> router_of(const AnySpec &spec) { return if_it_is<RouterSpec>(spec); }

std::optional<ActivationSpec> activation_of(const AnySpec &spec) { return if_it_is<ActivationSpec>(spec); }

RouterSpec without_gate(RouterSpec spec) {
  spec.hidden_size = 0;
  spec.hidden_dtype = DType::BF16;
  spec.gate_dtype.reset();
  return spec;
}

RouterSpec without_sort(RouterSpec spec) {
  spec.sort = Sort::None;
  spec.sort_experts.reset();
  spec.sort_map = SortMap::None;
  return spec;
}

RouterSpec router_alone(RouterSpec spec) { return without_sort(without_gate(std::move(spec))); }

AnySpec spec_at(const AnySpec &spec, std::int64_t rows) {
  const auto *router = std::get_if<RouterSpec>(&spec);
  return router != nullptr && rows > kMostGateRows ? without_gate(*router) : spec;
}

std::int64_t most_rows(const AnySpec &spec) {
  if (std::holds_alternative<GateSpec>(spec))
    return kMostGateRows;
  const std::optional<SortSpec> sort = sort_of(spec);
  return sort ? kMostSlots / sort->top_k : kMostRows;
}

std::vector<std::int64_t> typical_rows(const AnySpec &spec) {
  std::vector<std::int64_t> rows;
  for (std::size_t bucket = 0; bucket <= bucket_of(most_rows(spec)); ++bucket)
    rows.push_back(gate_of(spec) && bucket == bucket_of(kMostGateRows) ? kMostGateRows : kBuckets[bucket].typical_rows);
  return rows;
}

} // namespace moegen
