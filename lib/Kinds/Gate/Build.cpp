#include "Kinds/Gate/Build.h"

#include "Kinds/Gate/Order.h"
#include "Support/Text.h"

namespace moegen::moe {

using mlir::Value;

GateBuilder::GateBuilder(KernelBuilder &kernel, const GateSpec &spec, const Launch &launch, std::optional<Fold> fold)
    : kernel_(kernel), spec_(spec), launch_(launch), schedule_(launch.schedule.get<GateSchedule>().value()),
      fold_(fold) {
  if (multiplies() && (schedule_.is_tiled() || schedule_.fused))
    kernel.make_roomy();
  if (multiplies() && schedule_.is_tiled())
    prepare_tile();
  else if (multiplies())
    prepare_slices();
}

bool GateBuilder::multiplies() const {
  return schedule_.fused || launch_.task == kProjectTask || launch_.task == kProjectPartsTask;
}

std::vector<TemplateArgument> GateBuilder::shape() const {
  return {{"Experts", spec_.experts},
          {"Hidden", spec_.hidden_size},
          {"IsF16", spec_.hidden_dtype == DType::F16 && !splits_operands(spec_)},
          {"WeightTerms", weight_terms(spec_)},
          {"HiddenTerms", hidden_terms(spec_)},
          {"TileExperts", schedule_.experts},
          {"TileRows", schedule_.rows}};
}

std::vector<Input> GateBuilder::hidden() const {
  if (given("normed") && !fold_)
    return {given("rows"), given("normed")};
  return {given("rows"), given("hidden"), given("hidden_stride")};
}

void GateBuilder::prepare_slices() {
  std::vector<TemplateArgument> constants = shape();
  constants.push_back({"Warps", schedule_.warps});
  layout_ = kernel_.layout({"gate/layout.cuh", "GateLayout", "A block's share of the product."}, "Gating", constants);
  states_ = kernel_.call({"gate/lines.cuh", "locate_hidden", "Find this thread's hidden states."}, hidden(),
                         {.result = "states", .early = true});
  const int pitch = launch_.task == kProjectTask ? spec_.experts : parts_pitch(spec_);
  places_ = kernel_.call({"gate/store_part.cuh", "locate_part", "Find where its sums go."}, {given("rows")},
                         {.result = "places", .constants = {{"Pitch", pitch}}, .early = true});
  if (schedule_.fused)
    mail_ = kernel_.call({"gate/mail.cuh", "open_mail", "Find this block's role, and the launch's mail."},
                         {given("rows"), updates(kernel_.workspace(DType::F32))}, {.result = "mail", .early = true});
}

void GateBuilder::prepare_tile() {
  std::vector<TemplateArgument> constants = shape();
  constants.insert(constants.end(), {{"PartSlices", part_slices(spec_, launch_.most_rows)},
                                     {"Whole", schedule_.whole || schedule_.fused},
                                     {"Stages", ring_stages(spec_, launch_)},
                                     {"Portable", schedule_.portable}});
  layout_ =
      kernel_.layout({"gate/tile_layout.cuh", "TileLayout", "A block's share of the product."}, "Gating", constants);
  ring_ =
      kernel_.call({"gate/ring.cuh", "open_ring", "Set up the ring of stages."}, {}, {.result = "ring", .early = true});
  states_ = kernel_.call({"gate/ring.cuh", "hidden_feed", "Find this thread's hidden states."}, hidden(),
                         {.result = "states", .early = true});
  if (spec_.constant_tables)
    kernel_.call({"gate/ring.cuh", "preload_weights", "Load the first weights, which no running kernel writes."},
                 {updates(ring_), reads(given("gate_weights"))}, {.early = true});
}

void GateBuilder::start() {
  if (!multiplies())
    return;
  kernel_.use_layout(layout_);
  if (schedule_.late)
    kernel_.move_trigger_here();
  if (schedule_.is_tiled())
    return;
  weights_ = kernel_.call({"gate/lines.cuh", "load_gate_weights", "Load this block's weights."},
                          {given("rows"), reads(given("gate_weights"))},
                          {.result = "tile_weights", .early = spec_.constant_tables});
  if (spec_.gate_bias)
    bias_ = kernel_.call({"gate/store_part.cuh", "load_gate_bias"}, {reads(given("gate_bias"))},
                         {.result = "first_term", .early = spec_.constant_tables});
  if (fold_)
    states_ = kernel_.call(
        {"gate/folded_norm.cuh", "fold_norm", "Take the states with the residual, and times the norm's weights."},
        {given("rows"), states_, reads(given("norm_weights")), given("residual")},
        {.result = "folded", .constants = {{"Offset", fold_->offset}}, .early = spec_.constant_tables});
}

Value GateBuilder::project_slices() {
  return kernel_.call(
      {"gate/slices.cuh", "project", "Multiply the weights by the hidden states, a slice for each warp."},
      {reads(weights_), reads(states_)}, {.result = "slices"});
}

Value GateBuilder::project_tile(DType dtype) {
  return kernel_.call(
      {"gate/tile_product.cuh", "project_tile", "Multiply the weights by the hidden states, a slice at a time."},
      {given("rows"), updates(ring_), reads(given("gate_weights")), reads(states_), reads(given("gate_bias"))},
      {.result = "sums", .constants = {{"T", cat("moe::", name_of(dtype))}, {"Preloaded", spec_.constant_tables}}});
}

void GateBuilder::build() {
  kernel_.wait();
  start();
  if (launch_.task == kAddPartsTask || (launch_.task == kProjectTask && schedule_.is_tiled())) {
    logits(added_rows(spec_));
  } else if (schedule_.is_tiled()) {
    kernel_.call({"gate/tile_product.cuh", "store_tile_part", "Write this block's part of the logits."},
                 {reads(project_tile(DType::F32)), writes(kernel_.workspace(DType::F32))});
  } else {
    const Value output = launch_.task == kProjectTask ? given("gate_logits") : kernel_.workspace(DType::F32);
    kernel_.call({"gate/store_part.cuh", "store_part", "Add the slices into this block's part of the logits."},
                 {reads(project_slices()), places_, writes(output), bias_});
  }
}

void GateBuilder::post_parts() {
  start();
  if (!mail_)
    return;
  const Value role = kernel_.call({"gate/mail.cuh", "gate_role", "The first blocks are the gate's."}, {mail_},
                                  {.result = "gate_blocks"});
  kernel_.for_each(role, "as_gate", [&](Value /*role*/) {
    kernel_.call({"gate/mail.cuh", "post_part", "Add the slices into a part, and send it to the router's blocks."},
                 {reads(project_slices()), places_, updates(mail_), bias_});
  });
}

Value GateBuilder::logits(int rows, Value factor) {
  Value tile;
  if (multiplies() && schedule_.is_tiled()) {
    kernel_.use_layout(layout_);
    tile = project_tile(spec_.logits_dtype);
  } else {
    kernel_.layout({"gate/add_parts.cuh", "PartsLayout", "The parts that this block adds up."}, "Adding",
                   {{"Experts", spec_.experts},
                    {"Parts", stored_parts(spec_, schedule_, launch_.most_rows)},
                    {"InTurn", schedule_.is_tiled()},
                    {"Logit", cat("moe::", name_of(spec_.logits_dtype))},
                    {"Rows", rows},
                    {"Threads", launch_.threads}});
    tile = mail_ ? kernel_.call({"gate/mail.cuh", "collect_parts", "Wait for the gate's parts, and add them up."},
                                {given("rows"), updates(mail_), factor}, {.result = "sums"})
                 : kernel_.call({"gate/add_parts.cuh", "add_parts", "Add the gate's parts up."},
                                {given("rows"), reads(kernel_.workspace(DType::F32))}, {.result = "sums"});
  }
  kernel_.call({"gate/logit_tile.cuh", "store_logits", "Write the logits, if they are wanted."},
               {reads(tile), writes(given("gate_logits"))});
  return tile;
}

} // namespace moegen::moe

void moegen::GateDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  moe::GateBuilder(kernel, spec(), launch).build();
}
