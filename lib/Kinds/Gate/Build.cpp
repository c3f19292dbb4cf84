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
  slices_ = kernel_.call({"gate/slices.cuh", "locate_slices"}, {}, {.result = "slices", .early = true});
  if (schedule_.fused)
    mail_ = kernel_.call({"gate/mail.cuh", "open_mail", "Find this block's role, and the launch's mail."},
                         {given("rows"), updates(kernel_.workspace(DType::F32))}, {.result = "mail", .early = true});
  const bool is_whole = launch_.task == kProjectTask;
  const Value output = is_whole ? given("gate_logits") : kernel_.workspace(DType::F32);
  places_ = kernel_.call(
      {"gate/store_part.cuh", "locate_part", "Find where its sums go."},
      {given("rows"), mail_ ? Input(mail_) : writes(output)},
      {.result = "places", .constants = {{"Pitch", is_whole ? spec_.experts : parts_pitch(spec_)}}, .early = true});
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
  states_ = kernel_.call({"gate/feed.cuh", "hidden_feed", "Find this thread's hidden states."}, hidden(),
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

void GateBuilder::project_slices() {
  kernel_.call({"gate/slices.cuh", "project", "Multiply the weights by the hidden states, a slice for each warp."},
               {updates(slices_), reads(weights_), reads(states_)});
}

void GateBuilder::build() {
  kernel_.wait();
  start();
  if (launch_.task == kAddPartsTask || (launch_.task == kProjectTask && schedule_.is_tiled())) {
    logits(added_rows(spec_));
  } else if (schedule_.is_tiled()) {
    kernel_.call(
        {"gate/tile_product.cuh", "project_part", "Multiply a slice at a time, into this block's part of the logits."},
        {given("rows"), updates(ring_), reads(given("gate_weights")), reads(states_),
         writes(kernel_.workspace(DType::F32)), reads(given("gate_bias"))},
        {.constants = {{"Preloaded", spec_.constant_tables}}});
  } else {
    project_slices();
    kernel_.call({"gate/store_part.cuh", "store_part", "Add the slices into this block's part of the logits."},
                 {reads(slices_), writes(places_), bias_});
  }
}

void GateBuilder::post_parts() {
  start();
  if (!mail_)
    return;
  const Value role = kernel_.call({"gate/mail.cuh", "gate_role", "The first blocks are the gate's."}, {mail_},
                                  {.result = "gate_blocks"});
  kernel_.for_each(role, "as_gate", [&](Value /*role*/) {
    project_slices();
    kernel_.call({"gate/mail.cuh", "post_part", "Add the slices into a part, and send it to the router's blocks."},
                 {reads(slices_), writes(places_), mail_, bias_});
  });
}

Value GateBuilder::logits(int rows, Value factor) {
  const std::string logit = cat("moe::", name_of(spec_.logits_dtype));
  const Input wanted = writes(given("gate_logits"));
  if (multiplies() && schedule_.is_tiled()) {
    kernel_.use_layout(layout_);
    const Value tile = kernel_.call(
        {"gate/tile_product.cuh", "project_tile", "Multiply the weights by the hidden states, a slice at a time."},
        {given("rows"), updates(ring_), reads(given("gate_weights")), reads(states_), reads(given("gate_bias"))},
        {.result = "sums", .constants = {{"T", logit}, {"Preloaded", spec_.constant_tables}}});
    kernel_.call({"gate/logit_tile.cuh", "store_logits", "Write the logits, if they are wanted."},
                 {reads(tile), wanted});
    return tile;
  }
  kernel_.layout({"gate/add_parts.cuh", "PartsLayout", "The parts that this block adds up."}, "Adding",
                 {{"Experts", spec_.experts},
                  {"Parts", stored_parts(spec_, schedule_, launch_.most_rows)},
                  {"InTurn", schedule_.is_tiled()},
                  {"Logit", logit},
                  {"Rows", rows},
                  {"Threads", launch_.threads}});
  return mail_ ? kernel_.call({"gate/mail.cuh", "collect_parts", "Wait for the gate's parts, and add them up."},
                              {given("rows"), updates(mail_), wanted, factor}, {.result = "sums"})
               : kernel_.call({"gate/add_parts.cuh", "add_parts", "Add the gate's parts up."},
                              {given("rows"), reads(kernel_.workspace(DType::F32)), wanted},
                              {.result = launch_.task == kAddPartsTask ? "" : "sums"});
}

} // namespace moegen::moe

void moegen::GateDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  moe::GateBuilder(kernel, spec(), launch).build();
}
