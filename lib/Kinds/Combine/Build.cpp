#include "Kinds/Norm/Build.h"
#include "Kinds/Combine/Spec.h"

namespace moegen {
namespace {

using mlir::Value;
using moe::reads;

struct Routes {
  Value sources;
  Value weights; // null if there are none
};

Routes load_routes(moe::KernelBuilder &kernel, const CombineSpec &spec, Value place) {
  const moe::TemplateArgument top_k = {"K", spec.top_k};
  const bool early = spec.early_routes;
  Value weights;
  if (spec.weighted)
    weights = kernel.call({"stream/slots.cuh", "load_row_slots"}, {place, reads(kernel.argument("weights"))},
                          {.result = "slot_weights", .constants = {top_k}, .early = early});
  const Value sources = kernel.call(
      {"stream/combine.cuh", spec.by_slot ? "find_by_slot" : "find_by_position", "Find each slot's row."},
      {place, reads(kernel.argument("positions")), kernel.argument("expert_outputs"), kernel.argument("sorted_rows")},
      {.result = "sources", .constants = {top_k}, .early = early});
  if (weights)
    weights = kernel.call({"stream/combine.cuh", "keep_weights"}, {sources, weights},
                          {.result = "kept_weights", .early = early});
  return {sources, weights};
}

void combine_row(moe::KernelBuilder &kernel, const CombineSpec &spec, Value place, int cluster_blocks) {
  Routes routes;
  if (spec.early_routes)
    routes = load_routes(kernel, spec, place);
  NormBuilder norm(kernel, norm_of(spec), place, cluster_blocks);
  const Value share = spec.add_shared ? find_share(kernel, place, "shared_output") : Value();
  kernel.wait();

  // These loads are under way while the routes arrive.
  const Value shared = share ? load_share(kernel, place, share, "shared_row") : Value();
  const Value logit = spec.gate_shared ? kernel.call({"stream/slots.cuh", "load_row_slots"},
                                                     {place, reads(kernel.argument("shared_gate"))},
                                                     {.result = "shared_logit", .constants = {{"K", 1}}})
                                       : Value();
  norm.load();
  if (!spec.early_routes)
    routes = load_routes(kernel, spec, place);

  Value sums = kernel.call({"stream/combine.cuh", "sum_slots", "Sum the experts' rows, in the order of the slots."},
                           {place, reads(routes.sources), routes.weights}, {.result = "sums"});
  sums = kernel.call({"stream/combine.cuh", "scale_sums"}, {sums, kernel.argument("scale")}, {.result = "scaled"});
  if (shared)
    sums = kernel.call({"stream/combine.cuh", "add_shared", "Add the shared expert."}, {sums, shared, logit},
                       {.result = "with_shared"});
  const Value total = round_row(kernel, sums, "total");
  if (spec.norm == NormStyle::None)
    store_share(kernel, place, norm.add_residual(total), "combined");
  else
    norm.normalize(total);
}

} // namespace

void CombineDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  build_over_rows(kernel, work(), launch,
                  [&](Value place) { combine_row(kernel, spec(), place, launch.cluster_blocks); });
}

} // namespace moegen
