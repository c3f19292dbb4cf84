#include "Api/CBoundary.h"
#include "Spec/SpecJson.h"
#include "moegen/moegen.h"

// NOLINTBEGIN(readability-identifier-naming): the C header names these.
struct moegen_spec {
  moegen::RouterSpec spec;
  std::string json = spec.to_json();
};

struct moegen_router {
  moegen::Router router;
};
// NOLINTEND(readability-identifier-naming)

namespace moegen {
namespace {

thread_local std::array<char, 2048> last_error;

Indices from_c(moegen_indices given) {
  Indices indices;
  indices.data = given.data;
  indices.element_bytes = given.element_bytes;
  return indices;
}

std::optional<float> from_c(const float *given) { return given == nullptr ? std::nullopt : std::optional(*given); }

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
          .dense_logits = given.dense_logits};
}

TuneOptions from_c(const moegen_tune_options &given) {
  TuneOptions options;
  if (given.rows != nullptr)
    options.rows.assign(given.rows, given.rows + given.row_count);
  if (given.budget_seconds != 0)
    options.budget_seconds = given.budget_seconds;
  if (given.progress != nullptr)
    options.progress = [given](const std::string &message) { given.progress(message.c_str(), given.progress_context); };
  return options;
}

} // namespace

moegen_status report_failure(ErrorKind kind, const char *message) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return static_cast<moegen_status>(kind);
}

} // namespace moegen

using namespace moegen;

const char *moegen_version() { return MOEGEN_VERSION; }

const char *moegen_last_error() { return last_error.data(); }

moegen_status moegen_spec_from_json(const char *json, moegen_spec **spec) {
  return create(spec, "spec", [&] { return RouterSpec::from_json(required(json, "json")); });
}

moegen_status moegen_spec_from_config(const char *path, moegen_spec **spec) {
  return create(spec, "spec", [&] { return RouterSpec::from_config(required(path, "path")); });
}

moegen_status moegen_spec_from_config_layer(const char *path, int layer, moegen_spec **spec) {
  return create(spec, "spec", [&] { return RouterSpec::from_config(required(path, "path"), layer); });
}

moegen_status moegen_spec_from_model(const char *name, moegen_spec **spec) {
  return create(spec, "spec", [&] { return RouterSpec::from_model(required(name, "name")); });
}

moegen_status moegen_spec_from_model_layer(const char *name, int layer, moegen_spec **spec) {
  return create(spec, "spec", [&] { return RouterSpec::from_model(required(name, "name"), layer); });
}

moegen_status moegen_spec_update(moegen_spec *spec, const char *json) {
  return guarded([&] {
    RouterSpec updated = required(spec, "spec")->spec;
    apply_fields(updated, parse_json(required(json, "json")));
    updated.validate();
    *spec = {updated};
  });
}

const char *moegen_spec_json(const moegen_spec *spec) { return spec == nullptr ? nullptr : spec->json.c_str(); }

void moegen_spec_destroy(moegen_spec *spec) { delete spec; }

moegen_status moegen_router_prepare(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                                    moegen_router **router) {
  return create(router, "router", [&] {
    PrepareOptions chosen;
    if (const char *schedule = options == nullptr ? nullptr : read_struct(options, "options").schedule)
      chosen.schedule = schedule;
    return Router(required(spec, "spec")->spec, device, chosen);
  });
}

moegen_status moegen_router_workspace_bytes(const moegen_router *router, int64_t max_rows, size_t *bytes) {
  return guarded([&] { *required(bytes, "bytes") = required(router, "router")->router.workspace_bytes(max_rows); });
}

moegen_status moegen_router_launch(const moegen_router *router, const moegen_route_args *args, void *stream) {
  return guarded([&] { required(router, "router")->router.launch(from_c(read_struct(args, "args")), stream); });
}

void moegen_router_destroy(moegen_router *router) { delete router; }

moegen_status moegen_tune(const moegen_spec *spec, int device, const moegen_tune_options *options) {
  return guarded([&] {
    tune(required(spec, "spec")->spec, device,
         options == nullptr ? TuneOptions() : from_c(read_struct(options, "options")));
  });
}
