// Preparing and launching, from C.
#include "Api/CBoundary.h"
#include "moegen/moegen.h"

// NOLINTBEGIN(readability-identifier-naming): the C header names these.
struct moegen_router {
  moegen::Router prepared;
};
struct moegen_gate {
  moegen::Gate prepared;
};
struct moegen_sorter {
  moegen::Sorter prepared;
};
struct moegen_activation {
  moegen::Activation prepared;
};
// NOLINTEND(readability-identifier-naming)

namespace moegen {
namespace {

Indices from_c(moegen_indices given) {
  Indices indices;
  indices.data = given.data;
  indices.element_bytes = given.element_bytes;
  return indices;
}

std::optional<float> from_c(const float *given) { return given == nullptr ? std::nullopt : std::optional(*given); }

SortOutputs from_c(const moegen_sort_outputs &given) {
  return {.block_size = given.block_size,
          .sorted_length = given.sorted_length,
          .sorted_ids = given.sorted_ids,
          .expert_ids = given.expert_ids,
          .num_tokens_post_pad = given.num_tokens_post_pad,
          .counts = given.counts,
          .offsets = given.offsets,
          .gather = given.gather,
          .scatter = given.scatter,
          .sorted_weights = given.sorted_weights,
          .routed_rows = given.routed_rows};
}

RouteArgs from_c(const moegen_route_args &given) {
  return {.rows = given.rows,
          .logits = given.logits,
          .row_stride = given.row_stride,
          .weights = given.weights,
          .ids = given.ids,
          .scale = from_c(given.scale),
          .workspace = given.workspace,
          .workspace_bytes = given.workspace_bytes,
          .bias = given.bias,
          .bias_vl = given.bias_vl,
          .token_ids = from_c(given.token_ids),
          .image_token_lo = given.image_token_lo,
          .valid_rows = given.valid_rows,
          .is_padding = given.is_padding,
          .image_mask = given.image_mask,
          .logit_bias = given.logit_bias,
          .expert_scale = given.expert_scale,
          .table = from_c(given.table),
          .table_rows = given.table_rows,
          .given_ids = from_c(given.given_ids),
          .distribution = given.distribution,
          .seed = given.seed,
          .sample_mode = given.sample_mode,
          .expert_map = from_c(given.expert_map),
          .replica_map = from_c(given.replica_map),
          .replica_width = given.replica_width,
          .replica_count = from_c(given.replica_count),
          .load = given.load,
          .load_size = given.load_size,
          .record_load = given.record_load,
          .shared_weight = from_c(given.shared_weight),
          .packed = given.packed,
          .logical_ids = given.logical_ids,
          .dense_weights = given.dense_weights,
          .dense_logits = given.dense_logits,
          .hidden = given.hidden,
          .hidden_stride = given.hidden_stride,
          .gate_weights = given.gate_weights,
          .gate_logits = given.gate_logits,
          .sort = from_c(given.sort),
          .distribution_size = given.distribution_size};
}

GateArgs from_c(const moegen_gate_args &given) {
  return {.rows = given.rows,
          .hidden = given.hidden,
          .hidden_stride = given.hidden_stride,
          .gate_weights = given.gate_weights,
          .gate_logits = given.gate_logits,
          .workspace = given.workspace,
          .workspace_bytes = given.workspace_bytes};
}

SortArgs from_c(const moegen_sort_args &given) {
  return {.rows = given.rows,
          .ids = given.ids,
          .weights = given.weights,
          .expert_map = from_c(given.expert_map),
          .workspace = given.workspace,
          .workspace_bytes = given.workspace_bytes,
          .sort = from_c(given.sort)};
}

ActivationArgs from_c(const moegen_activation_args &given) {
  return {.rows = given.rows,
          .input = given.input,
          .input_stride = given.input_stride,
          .output = given.output,
          .output_stride = given.output_stride,
          .valid_rows = given.valid_rows,
          .limit = from_c(given.limit),
          .alpha = from_c(given.alpha),
          .beta = from_c(given.beta),
          .gate_cap = from_c(given.gate_cap),
          .up_cap = from_c(given.up_cap)};
}

template <class Spec, class Handle>
moegen_status prepare_handle(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                             Handle **handle, const char *name) {
  return create(handle, name, [&] {
    const Spec *held = std::get_if<Spec>(&required(spec, "spec")->spec);
    if (held == nullptr)
      refuse("the spec's kernel is ", kKinds[spec->spec.index()], ", and this call needs ",
             kKinds[AnySpec(Spec()).index()]);
    PrepareOptions chosen;
    if (const char *schedule = options == nullptr ? nullptr : read_struct(options, "options").schedule)
      chosen.schedule = schedule;
    return decltype(Handle::prepared)(*held, device, chosen);
  });
}

} // namespace
} // namespace moegen

using namespace moegen;

moegen_status moegen_router_prepare(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                                    moegen_router **router) {
  return prepare_handle<RouterSpec>(spec, device, options, router, "router");
}

int64_t moegen_router_gate_rows(const moegen_router *router) {
  return router == nullptr ? 0 : router->prepared.gate_rows();
}

moegen_status moegen_router_workspace_bytes(const moegen_router *router, int64_t max_rows, size_t *bytes) {
  return guarded([&] { *required(bytes, "bytes") = required(router, "router")->prepared.workspace_bytes(max_rows); });
}

moegen_status moegen_router_launch(const moegen_router *router, const moegen_route_args *args, void *stream) {
  return guarded([&] { required(router, "router")->prepared.launch(from_c(read_struct(args, "args")), stream); });
}

void moegen_router_destroy(moegen_router *router) { delete router; }

moegen_status moegen_gate_prepare(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                                  moegen_gate **gate) {
  return prepare_handle<GateSpec>(spec, device, options, gate, "gate");
}

int64_t moegen_gate_rows(const moegen_gate *gate) { return gate == nullptr ? 0 : gate->prepared.gate_rows(); }

moegen_status moegen_gate_workspace_bytes(const moegen_gate *gate, int64_t max_rows, size_t *bytes) {
  return guarded([&] { *required(bytes, "bytes") = required(gate, "gate")->prepared.workspace_bytes(max_rows); });
}

moegen_status moegen_gate_launch(const moegen_gate *gate, const moegen_gate_args *args, void *stream) {
  return guarded([&] { required(gate, "gate")->prepared.launch(from_c(read_struct(args, "args")), stream); });
}

void moegen_gate_destroy(moegen_gate *gate) { delete gate; }

moegen_status moegen_sorter_prepare(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                                    moegen_sorter **sorter) {
  return prepare_handle<SortSpec>(spec, device, options, sorter, "sorter");
}

moegen_status moegen_sorted_length(int experts, int64_t slots, int64_t block_size, int64_t *length) {
  return guarded([&] { *required(length, "length") = sorted_length(experts, slots, block_size); });
}

moegen_status moegen_sorter_workspace_bytes(const moegen_sorter *sorter, int64_t max_rows, size_t *bytes) {
  return guarded([&] { *required(bytes, "bytes") = required(sorter, "sorter")->prepared.workspace_bytes(max_rows); });
}

moegen_status moegen_sorter_launch(const moegen_sorter *sorter, const moegen_sort_args *args, void *stream) {
  return guarded([&] { required(sorter, "sorter")->prepared.launch(from_c(read_struct(args, "args")), stream); });
}

void moegen_sorter_destroy(moegen_sorter *sorter) { delete sorter; }

moegen_status moegen_activation_prepare(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                                        moegen_activation **activation) {
  return prepare_handle<ActivationSpec>(spec, device, options, activation, "activation");
}

moegen_status moegen_activation_launch(const moegen_activation *activation, const moegen_activation_args *args,
                                       void *stream) {
  return guarded(
      [&] { required(activation, "activation")->prepared.launch(from_c(read_struct(args, "args")), stream); });
}

void moegen_activation_destroy(moegen_activation *activation) { delete activation; }
