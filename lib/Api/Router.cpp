// The router, from C++ and from C.
#include "moegen/router.h"

#include "Api/CFace.h"
#include "Api/SortMembers.h"
#include "Kinds/Router/Chain.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C header names it.
struct moegen_router : moegen::Prepared {};

namespace moegen {
namespace {

template <class Args> std::vector<Member> members() {
  const Args args = {};
  return with_sort_outputs(args, {MOEGEN_MEMBER(rows),          MOEGEN_MEMBER(logits),
                                  MOEGEN_MEMBER(row_stride),    MOEGEN_MEMBER(weights),
                                  MOEGEN_MEMBER(ids),           MOEGEN_MEMBER(scale),
                                  MOEGEN_MEMBER(workspace),     MOEGEN_MEMBER(workspace_bytes),
                                  MOEGEN_MEMBER(bias),          MOEGEN_MEMBER(bias_vl),
                                  MOEGEN_MEMBER(token_ids),     MOEGEN_MEMBER(image_token_lo),
                                  MOEGEN_MEMBER(valid_rows),    MOEGEN_MEMBER(is_padding),
                                  MOEGEN_MEMBER(image_mask),    MOEGEN_MEMBER(logit_bias),
                                  MOEGEN_MEMBER(expert_scale),  MOEGEN_MEMBER(table),
                                  MOEGEN_MEMBER(table_rows),    MOEGEN_MEMBER(given_ids),
                                  MOEGEN_MEMBER(distribution),  MOEGEN_MEMBER(seed),
                                  MOEGEN_MEMBER(sample_mode),   MOEGEN_MEMBER(expert_map),
                                  MOEGEN_MEMBER(replica_map),   MOEGEN_MEMBER(replica_width),
                                  MOEGEN_MEMBER(replica_count), MOEGEN_MEMBER(load),
                                  MOEGEN_MEMBER(load_size),     MOEGEN_MEMBER(record_load),
                                  MOEGEN_MEMBER(shared_weight), MOEGEN_MEMBER(packed),
                                  MOEGEN_MEMBER(logical_ids),   MOEGEN_MEMBER(dense_weights),
                                  MOEGEN_MEMBER(dense_logits),  MOEGEN_MEMBER(hidden),
                                  MOEGEN_MEMBER(hidden_stride), MOEGEN_MEMBER(gate_weights),
                                  MOEGEN_MEMBER(gate_logits),   MOEGEN_MEMBER(distribution_size),
                                  MOEGEN_MEMBER(gate_bias),     MOEGEN_MEMBER(residual),
                                  MOEGEN_MEMBER(norm_weights),  MOEGEN_MEMBER(normed),
                                  MOEGEN_MEMBER(new_residual),  MOEGEN_MEMBER(norm_epsilon),
                                  MOEGEN_MEMBER(deck),          MOEGEN_MEMBER(deck_experts),
                                  MOEGEN_MEMBER(deck_turn),     MOEGEN_MEMBER(next_turn),
                                  MOEGEN_MEMBER(logical_load),  MOEGEN_MEMBER(replay_ids),
                                  MOEGEN_MEMBER(replay_stride), MOEGEN_MEMBER(replay_mask),
                                  MOEGEN_MEMBER(row_class),     MOEGEN_MEMBER(device_logit_scale),
                                  MOEGEN_MEMBER(device_scale),  MOEGEN_MEMBER(sequence_rows),
                                  MOEGEN_MEMBER(deck_top_k)});
}

} // namespace

template <> std::vector<Member> members_of<RouteArgs>() { return members<RouteArgs>(); }

Router::Router(const RouterSpec &spec, int device, const PrepareOptions &options)
    : prepared_(prepare_face(spec, device, options, members_of<RouteArgs>())) {}
const RouterSpec &Router::spec() const { return *prepared_->plan().spec().as<RouterSpec>(); }
std::int64_t Router::gate_rows() const { return few_gate_rows(prepared_->plan().signature()); }
std::size_t Router::workspace_bytes(std::int64_t max_rows) const { return prepared_->plan().workspace_bytes(max_rows); }
void Router::launch(const RouteArgs &args, void *stream) const { prepared_->launch(&args, stream); }

void tune(const RouterSpec &spec, int device, const TuneOptions &options) { tune_face(spec, device, options); }

} // namespace moegen

using namespace moegen;

moegen_status moegen_router_prepare(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                                    moegen_router **router) {
  return prepare_handle(router_kind(), spec, device, options, members<moegen_route_args>, router, "router");
}

int64_t moegen_router_gate_rows(const moegen_router *router) {
  return router == nullptr ? 0 : few_gate_rows(router->plan().signature());
}

moegen_status moegen_router_workspace_bytes(const moegen_router *router, int64_t max_rows, size_t *bytes) {
  return handle_workspace_bytes(router, "router", max_rows, bytes);
}

moegen_status moegen_router_launch(const moegen_router *router, const moegen_route_args *args, void *stream) {
  return launch_handle(router, "router", args, stream);
}

void moegen_router_destroy(moegen_router *router) { delete router; }
