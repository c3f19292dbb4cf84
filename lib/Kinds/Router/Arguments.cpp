// What a router reads and writes, in the order of its kernel's parameters.
#include "Kinds/Router/Spec.h"
#include "Support/Errors.h"
#include "Support/Figures.h"

namespace moegen {
namespace {

Argument factor(std::string_view name, double usual) {
  return {.name = name, .role = Role::Factor, .dtype = DType::F32, .usual = usual};
}

Argument optional_switch(std::string_view name, DType dtype) {
  return {.name = name, .role = Role::Input, .dtype = dtype, .shape = {1}, .is_optional = true};
}

Argument size_from_1(const Extent &size) {
  return {.name = size.name(), .role = Role::Size, .least = 1, .most = kMostRows};
}

// No kernel takes it. A launch refuses any value but this one, or 0.
Argument only_checked(std::string_view name, Role role, int value, std::string_view hint) {
  return {
      .name = name, .role = role, .is_optional = true, .least = value, .most = value, .is_listed = false, .hint = hint};
}

void add_choosing(Signature &signature, const RouterSpec &spec) {
  const bool has_images = runs_top_k(spec) && spec.vl_bias != VlBias::None;
  const bool by_token = has_images && spec.vl_bias == VlBias::TokenRange;
  const bool hashed = spec.select == Select::Table;
  const bool samples = spec.select == Select::Sample;
  const Extent rows = Extent::rows();
  const Extent table_rows = Extent::size("table_rows");
  signature.add_if(spec.logit_bias, {"logit_bias", Role::Input, DType::F32, {spec.experts}});
  const bool biased = runs_top_k(spec) && !hashed && spec.bias != Bias::None;
  const bool has_classes = spec.row_classes > 0;
  signature.add_if(biased && !has_classes, {"bias", Role::Input, DType::F32, {spec.experts}});
  signature.add_if(biased && has_classes, {"bias", Role::Input, DType::F32, {spec.row_classes, spec.experts}});
  signature.add_if(has_classes && (biased || spec.class_logits), {"row_class", Role::Indices, DType::I32, {rows}});
  signature.add_if(has_images, {"bias_vl", Role::Input, DType::F32, {spec.experts}});
  signature.add_if(by_token || hashed, {"token_ids", Role::Indices, DType::I32, {rows}});
  signature.add_if(by_token, {"image_token_lo", Role::Number});
  signature.add_if(has_images && !by_token, {"image_mask", Role::Input, DType::Bool, {rows}});
  add_guard_arguments(signature, spec.guard);
  signature.add_if(hashed, {"table", Role::Indices, DType::I32, {table_rows, spec.top_k}});
  signature.add_if(hashed, size_from_1(table_rows));
  signature.add_if(spec.select == Select::Given, {"given_ids", Role::Indices, DType::I32, {rows, spec.top_k}});
  const bool replays = spec.select == Select::Replay;
  signature.add_if(replays, {.name = "replay_ids",
                             .role = Role::Input,
                             .dtype = spec.replay_dtype,
                             .shape = {rows, spec.top_k},
                             .stride = Extent::size("replay_stride"),
                             .hint = "see replay_dtype and top_k"});
  signature.add_if(
      replays,
      {.name = "replay_mask", .role = Role::Input, .dtype = DType::Bool, .shape = {rows}, .is_optional = true});
  signature.add_if(samples, {"distribution", Role::Input, DType::F32, {spec.experts}});
  signature.add_if(samples, only_checked("distribution_size", Role::Size, spec.experts,
                                         "the distribution must be for the router's experts"));
  signature.add_if(samples, {"seed", Role::Input, DType::I64, {2}});
  signature.add_if(samples, optional_switch("sample_mode", DType::I32));
}

void add_forcing(Signature &signature, const RouterSpec &spec) {
  const int rows = spec.deck && spec.top_k > 0 && spec.experts > 0 ? deck_rows(spec) : 0; // a blank spec has neither
  signature.add_if(spec.deck, {"deck", Role::Input, DType::I32, {rows, spec.top_k}});
  // Decks of other experts or top_k can have the same size.
  constexpr std::string_view kHint = "the deck must be made for this router's spec";
  signature.add_if(spec.deck, only_checked("deck_experts", Role::Number, spec.experts, kHint));
  signature.add_if(spec.deck, only_checked("deck_top_k", Role::Size, spec.top_k, kHint));
  signature.add_if(spec.deck, {"deck_turn", Role::Input, DType::I64, {1}});
  signature.add_if(spec.advance_next, {"next_turn", Role::Counter, DType::I64, {1}});
  signature.add_if(spec.count_logical, {"logical_load", Role::Counter, DType::I64, {spec.experts}});
}

void add_remapping(Signature &signature, const RouterSpec &spec) {
  const bool remaps = spec.remap != Remap::None;
  const bool replicas = spec.remap == Remap::Replicas;
  const Extent width = Extent::size("replica_width");
  const Extent load_size = Extent::size("load_size");
  signature.add_if(spec.remap == Remap::Static, {"expert_map", Role::Indices, DType::I32, {spec.experts}});
  signature.add_if(replicas, {"replica_map", Role::Indices, DType::I32, {spec.experts, width}});
  signature.add_if(replicas, size_from_1(width));
  signature.add_if(replicas, {"replica_count", Role::Indices, DType::I32, {spec.experts}});
  signature.add_if(spec.count_load, {"load", Role::Counter, DType::I32, {remaps ? load_size : spec.experts}});
  signature.add_if(spec.count_load, {.name = load_size.name(),
                                     .role = Role::Size,
                                     .is_optional = !remaps,
                                     .least = remaps ? 1 : spec.experts,
                                     .most = kMostRows});
  signature.add_if(spec.count_load, optional_switch("record_load", DType::Bool));
}

} // namespace

void add_logits_argument(Signature &signature, const RouterSpec &spec) {
  signature.add({.name = "logits",
                 .role = Role::Input,
                 .dtype = spec.logits_dtype,
                 .shape = {Extent::rows(), logit_columns(spec)},
                 .stride = Extent::size("row_stride"),
                 .leads = true,
                 .hint = logit_columns(spec) == spec.experts
                             ? "see logits_dtype and experts"
                             : "see logits_dtype, experts, logit_parts, class_logits and shared_logits"});
}

void add_guard_arguments(Signature &signature, Guard guard) {
  signature.add_if(guard == Guard::Count, {"valid_rows", Role::Input, DType::I32, {1}});
  signature.add_if(guard == Guard::Mask, {"is_padding", Role::Input, DType::Bool, {Extent::rows()}});
}

void add_device_scalars(Signature &signature, const RouterSpec &spec) {
  signature.add_if(spec.device_logit_scale, {"device_logit_scale", Role::Input, DType::F32, {1}});
  signature.add_if(spec.device_scale, {"device_scale", Role::Input, DType::F32, {1}});
}

void add_routing_arguments(Signature &signature, const RouterSpec &spec) {
  const Extent rows = Extent::rows();
  const std::vector<Extent> columns = {rows, output_columns(spec)};
  signature.add_if(!spec.packed, {"weights", Role::Output, spec.weights_dtype, columns});
  signature.add_if(!spec.packed, {"ids", Role::Output, spec.ids_dtype, columns});
  signature.add_if(spec.packed, {"packed", Role::Output, DType::I32, columns});
  signature.add(factor("scale", spec.scale));
  signature.add_if(spec.shared_experts > 0, factor("shared_weight", spec.shared_weight));
  add_choosing(signature, spec);
  signature.add_if(spec.expert_scale, {"expert_scale", Role::Input, DType::F32, {spec.experts}});
  add_remapping(signature, spec);
  signature.add_if(spec.logical_ids, {"logical_ids", Role::Output, spec.ids_dtype, {rows, spec.top_k}});
  signature.add_if(spec.dense_weights, {"dense_weights", Role::Output, spec.weights_dtype, {rows, spec.experts}});
  signature.add_if(spec.dense_logits, {"dense_logits", Role::Output, spec.logits_dtype, {rows, spec.experts}});
  add_forcing(signature, spec);
  signature.add_if(spec.drop_per_sequence, {.name = "sequence_rows",
                                            .role = Role::Number,
                                            .least = 1,
                                            .most = kMostRows,
                                            .hint = "it is the length of the sequences, under drop_per_sequence"});
  add_device_scalars(signature, spec);
}

Signature RouterDefinition::signature() const {
  Signature signature;
  add_logits_argument(signature, spec());
  add_routing_arguments(signature, spec());
  signature.finish();
  return signature;
}

// A kernel would leave an id past `load` uncounted.
void RouterDefinition::check_values(const Tensors &inputs) const {
  if (spec().remap == Remap::None || !spec().count_load)
    return;
  const char *name = spec().remap == Remap::Static ? "expert_map" : "replica_map";
  const Tensor &map = inputs.at(name);
  for (std::int64_t i = 0; i < map.size(); ++i)
    if (map.integer(i) >= inputs.at("load").size())
      refuse("tensor '", name, "' holds the id ", map.integer(i), ", but 'load' has only ",
             counted(inputs.at("load").size(), "counter"));
}

} // namespace moegen
