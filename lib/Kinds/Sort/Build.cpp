#include "Kinds/Sort/Build.h"

namespace moegen::moe {
namespace {

using mlir::Value;

constexpr const char *kPlaceInBlocks = "Place the slots in order, and label the blocks.";
constexpr const char *kPlaceRagged = "Place the slots and their weights in order.";
constexpr const char *kPlaceAligned = "Place the slots in order, each expert's from a multiple of the block size.";
constexpr const char *kPlaceMasked = "Place the slots in order, and drop those that find no room.";
constexpr const char *kPad = "Pad each expert's last block, and all that follows.";
constexpr const char *kListBlocks = "List each expert's blocks, for each block size.";
constexpr const char *kStoreOffsets = "Write each expert's count and start.";

} // namespace

SortBuilder::SortBuilder(KernelBuilder &kernel, const SortSpec &spec, const Launch &launch)
    : kernel_(kernel), task_(launch.task), spec_(spec), schedule_(launch.schedule.get<SortSchedule>().value()) {
  const bool tiled = task_ == kCountTask || task_ == kSortTask;
  layout_ = kernel.layout({"sort/slots.cuh", "SortLayout", "How slots are shared among blocks."}, "Sorting",
                          {{"Experts", sort_counters(spec_)},
                           {"RowColumns", spec_.top_k},
                           {"Threads", launch.threads},
                           {"Padders", task_ == kSortTask ? padding_blocks(spec_, launch.threads) : 0},
                           {"Lone", !tiled}});
  tile_ = kernel.call(tiled ? Template{"sort/tiles.cuh", "this_tile", "Find the slots that this block places."}
                            : Template{"sort/few.cuh", "only_tile", "This block places every slot."},
                      {given("rows")}, {.result = "tile", .early = true});
  if (has_block_size(spec_) && task_ != kCountTask)
    blocking_ = kernel.call({"sort/blocking.cuh", "blocking", "Prepare to divide by the block size."},
                            {given("block_size")}, {.result = "blocks", .early = true});
  if (spec_.sort == Sort::Masked && task_ != kCountTask)
    room_ = kernel.call({"sort/capacity.cuh", "capacity_of", "Each expert has room for this many slots."},
                        {given("capacity")}, {.result = "room", .early = true});
  if (tiled)
    counts_ = clear_counts();
}

void SortBuilder::build() {
  kernel_.wait();
  if (schedule_.late)
    kernel_.move_trigger_here();
  const Value experts = experts_of(given("ids"));
  if (task_ == kCountTask) {
    count(experts);
    kernel_.call({"sort/table.cuh", "store_counts", "Write this tile's line of the table."},
                 {reads(counts_), writes(kernel_.workspace(DType::I32))});
  } else if (task_ == kSortTask && spec_.sort == Sort::Ranks) {
    store_destinations(experts);
  } else if (task_ == kSortTask) {
    place_tile(experts);
  } else {
    const Value id = fetch_few(experts);
    fill();
    if (blocking_)
      wait_for_block();
    place_few(experts, id, given("weights"));
  }
}

void SortBuilder::fill() {
  kernel_.use_layout(layout_);
  if (spec_.sort == Sort::Aligned)
    kernel_.call({"sort/few_aligned.cuh", "fill_aligned", "Start with padding everywhere."},
                 {given("sorted_length"), output("m_indices")});
  if (spec_.sort == Sort::Blocks)
    kernel_.call({"sort/few_blocks.cuh", "fill_blocks", "Start with padding everywhere."},
                 {tile_, blocking_, given("sorted_length"), output("sorted_ids"), output("expert_ids")});
}

void SortBuilder::sort_mail(Value mail) {
  kernel_.use_layout(layout_);
  const Value role =
      kernel_.call({"sort/mail.cuh", "sort_role", "The last block sorts."}, {}, {.result = "sort_block"});
  kernel_.for_each(role, "as_sort", [&](Value /*role*/) {
    fill();
    const Value slots = kernel_.call({"sort/mail.cuh", "collect_slots", "Wait for every row's columns."},
                                     {given("rows"), updates(mail), given("ids"), given("weights")},
                                     {.result = "slots", .constants = {{"Slots", schedule_.few_rows * spec_.top_k}}});
    const Value ids = kernel_.call({"sort/mail.cuh", "collected_ids"}, {slots}, {.result = "all_ids"});
    const Value weights = spec_.sort != Sort::Ragged ? Value()
                                                     : kernel_.call({"sort/mail.cuh", "collected_weights"}, {slots},
                                                                    {.result = "all_weights"});
    wait_for_block();
    const Value experts = experts_of(ids);
    place_few(experts, fetch_few(experts), weights);
  });
}

void SortBuilder::sort_columns(Value ids, Value weights) {
  kernel_.use_layout(layout_);
  const Value shared_ids = kernel_.add<ShareSlotsOp>(ids, given("ids"));
  const Value shared_weights =
      spec_.sort == Sort::Ragged ? kernel_.add<ShareSlotsOp>(weights, given("weights")) : Value();
  wait_for_block();
  const Value experts = experts_of(shared_ids);
  place_few(experts, fetch_few(experts), shared_weights);
}

void SortBuilder::wait_for_block() {
  kernel_.call({"sort/few.cuh", "wait_for_block", "Let every thread's writes so far be done."}, {});
}

Value SortBuilder::experts_of(Value ids) {
  const Value experts = kernel_.call({"sort/slots.cuh", "slot_ids", "Ids outside the experts are dropped."}, {ids},
                                     {.result = "experts"});
  if (spec_.sort == Sort::Ranks)
    return kernel_.call({"sort/ranks.cuh", "destinations", "Each rank has an equal run of the experts."}, {experts},
                        {.result = "targets", .constants = ranks()});
  if (spec_.sort_map != SortMap::Drop)
    return experts;
  return kernel_.call({"sort/localize.cuh", "localize", "Sort by local id, and drop other ranks' experts."},
                      {experts, given("expert_map")},
                      {.result = "local_experts", .constants = {{"GlobalExperts", spec_.experts}}});
}

Input SortBuilder::labels() const { return reads(spec_.sort_map == SortMap::Mark ? given("expert_map") : Value()); }

Value SortBuilder::fetch_few(Value experts) {
  if (spec_.sort == Sort::Ranks) // which goes by rows
    return {};
  return kernel_.call({"sort/few.cuh", "fetch_few", "Load this thread's slot."}, {tile_, reads(experts)},
                      {.result = "id", .constants = {{"Words", schedule_.few_warps(spec_)}}});
}

void SortBuilder::place_few(Value experts, Value id, Value weights) {
  if (spec_.sort == Sort::Ranks) {
    counts_ = clear_counts();
    store_destinations(experts);
    return;
  }
  const Value planes =
      kernel_.call({"sort/few.cuh", "list_bits", "List the slots that have each bit of an id."}, {reads(experts), id},
                   {.result = "planes", .constants = {{"Words", schedule_.few_warps(spec_)}}});
  if (const Value position = place_few_slots(planes, weights))
    kernel_.call({"sort/positions.cuh", "store_position", "Write where each slot went."},
                 {tile_, position, output("positions")});
  if (spec_.sort == Sort::Ragged)
    kernel_.call({"sort/few_ragged.cuh", "store_few_offsets", kStoreOffsets},
                 {reads(planes), output("counts"), output("offsets")});
  if (spec_.sort_block_tables)
    kernel_.call({"sort/few_list_blocks.cuh", "list_few_blocks", kListBlocks}, {reads(planes), writes(block_tables())});
}

// Gives this thread's position, if the spec has a use for it.
Value SortBuilder::place_few_slots(Value planes, Value weights) {
  const CallOptions options = {.result = has_positions(spec_) ? "position" : ""};
  if (spec_.sort == Sort::Blocks)
    return kernel_.call(
        {"sort/few_blocks.cuh", "place_few_in_blocks", kPlaceInBlocks},
        {reads(planes), blocking_, output("sorted_ids"), output("expert_ids"), output("num_tokens_post_pad"), labels()},
        options);
  if (spec_.sort == Sort::Aligned)
    return kernel_.call({"sort/few_aligned.cuh", "place_few_aligned", kPlaceAligned},
                        {reads(planes), blocking_, output("m_indices"), output("counts"), output("offsets"),
                         output("ends"), output("routed_rows")},
                        options);
  if (spec_.sort == Sort::Masked)
    return kernel_.call({"sort/few_masked.cuh", "place_few_masked", kPlaceMasked},
                        {reads(planes), room_, output("counts")}, options);
  return kernel_.call({"sort/few_ragged.cuh", "place_few_ragged", kPlaceRagged},
                      {reads(planes), tile_, reads(weights), output("gather"), output("scatter"),
                       output("sorted_weights"), output("routed_rows")},
                      options);
}

Value SortBuilder::clear_counts() {
  return kernel_.call({"sort/count.cuh", "clear_counts", "Start every expert's count at 0."}, {},
                      {.result = "tally", .early = true});
}

// Of this tile in the kernel that counts, and otherwise of every slot.
void SortBuilder::count(Value experts) {
  const bool all = task_ != kCountTask;
  if (task_ == kSortTask && !schedule_.recount)
    // The table is only read, but a launcher takes the workspace as the same type as the counting kernel does.
    kernel_.call({"sort/table.cuh", "load_counts", "Add up the table of every tile's counts."},
                 {updates(counts_), updates(kernel_.workspace(DType::I32))});
  else if (spec_.sort == Sort::Ranks)
    kernel_.call(
        {"sort/ranks.cuh", "count_destinations", "Count the experts' slots, and the ranks' and the nodes' rows."},
        {updates(counts_), tile_, reads(experts)}, {.constants = {{"AllRows", all}}});
  else
    kernel_.call(all ? Template{"sort/count.cuh", "count_all", "Count every slot."}
                     : Template{"sort/count.cuh", "count_tile", "Count this tile's slots."},
                 {updates(counts_), tile_, reads(experts)});
}

void SortBuilder::place_tile(Value experts) {
  const Value first = kernel_.call({"sort/tiles.cuh", "fetch_first", "Load this thread's first slot."},
                                   {tile_, reads(experts)}, {.result = "first_id"});
  count(experts);
  if (has_positions(spec_))
    experts = kernel_.call({"sort/positions.cuh", "record_positions", "Write where each slot goes, as it is placed."},
                           {experts, output("positions")}, {.result = "recorded"});
  if (spec_.sort == Sort::Masked) {
    kernel_.call({"sort/masked.cuh", "store_masked_counts", "Write how many slots each expert keeps."},
                 {reads(counts_), room_, output("counts")});
    kernel_.call({"sort/masked.cuh", "place_masked", kPlaceMasked},
                 {tile_, updates(experts), first, updates(counts_), room_});
    return;
  }
  const Value cursors = kernel_.call({"sort/scan.cuh", "scan_counts", "Find where each expert starts."},
                                     {updates(counts_), blocking_}, {.result = "cursors"});
  if (spec_.sort == Sort::Blocks)
    place_tile_in_blocks(experts, first, cursors);
  else if (spec_.sort == Sort::Ragged)
    place_tile_ragged(experts, first, cursors);
  else
    place_tile_aligned(experts, first, cursors);
  kernel_.call({"sort/place.cuh", "store_total", "Write the length in use."},
               {cursors, output(spec_.sort == Sort::Blocks ? "num_tokens_post_pad" : "routed_rows")});
}

void SortBuilder::place_tile_in_blocks(Value experts, Value first, Value cursors) {
  kernel_.call({"sort/blocks.cuh", "place_in_blocks", kPlaceInBlocks},
               {tile_, reads(experts), first, updates(cursors), blocking_, output("sorted_ids"), output("expert_ids"),
                labels()});
  kernel_.call({"sort/blocks.cuh", "pad_blocks", kPad},
               {tile_, reads(cursors), blocking_, given("sorted_length"), output("sorted_ids"), output("expert_ids")});
}

void SortBuilder::place_tile_ragged(Value experts, Value first, Value cursors) {
  kernel_.call({"sort/ragged.cuh", "place_ragged", kPlaceRagged},
               {tile_, reads(experts), first, updates(cursors), reads(given("weights")), output("gather"),
                output("scatter"), output("sorted_weights")});
  kernel_.call({"sort/ragged.cuh", "pad_ragged", "Fill the room that dropped slots leave."},
               {tile_, cursors, output("gather"), output("scatter"), output("sorted_weights")});
  kernel_.call({"sort/ragged.cuh", "store_offsets", kStoreOffsets},
               {reads(cursors), output("counts"), output("offsets")});
  if (spec_.sort_block_tables)
    kernel_.call({"sort/list_blocks.cuh", "list_blocks", kListBlocks}, {reads(cursors), writes(block_tables())});
}

void SortBuilder::place_tile_aligned(Value experts, Value first, Value cursors) {
  kernel_.call({"sort/aligned.cuh", "place_aligned", kPlaceAligned},
               {tile_, reads(experts), first, updates(cursors), output("m_indices")});
  kernel_.call({"sort/aligned.cuh", "pad_aligned", kPad},
               {reads(cursors), blocking_, given("sorted_length"), output("m_indices")});
  kernel_.call({"sort/aligned.cuh", "store_aligned_offsets", "Write each expert's count, start and end."},
               {reads(cursors), blocking_, output("counts"), output("offsets"), output("ends")});
}

Value SortBuilder::block_tables() {
  return kernel_.call({"sort/block_tables.cuh", "block_tables", "Find the tables' lines."},
                      {tile_, output("block_offsets"), output("block_map")}, {.result = "tables"});
}

std::vector<TemplateArgument> SortBuilder::ranks() const {
  return {{"Experts", spec_.experts}, {"Ranks", spec_.sort_ranks}};
}

void SortBuilder::store_destinations(Value experts) {
  kernel_.call({"sort/ranks.cuh", "mark_ranks", "Mark the ranks that each row goes to."},
               {tile_, reads(experts), output("in_rank")});
  count(experts);
  kernel_.call({"sort/ranks.cuh", "store_destinations", "Write the counts."},
               {reads(counts_), output("counts"), output("rank_counts"), output("node_counts")},
               {.constants = ranks()});
}

} // namespace moegen::moe

void moegen::SortDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  moe::SortBuilder(kernel, spec(), launch).build();
}
