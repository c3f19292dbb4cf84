#include "Kinds/Sort/Build.h"

namespace moegen::moe {
namespace {

using mlir::Value;

constexpr const char *kPlaceInBlocks = "Place the slots in order, and label the blocks.";
constexpr const char *kPlaceRagged = "Place the slots and their weights in order.";
constexpr const char *kStoreOffsets = "Write each expert's count and start.";

} // namespace

SortBuilder::SortBuilder(KernelBuilder &kernel, const SortSpec &spec, const Launch &launch)
    : kernel_(kernel), task_(launch.task), spec_(spec), schedule_(launch.schedule.get<SortSchedule>().value()) {
  kernel.layout({"sort/slots.cuh", "SortLayout", "How slots are shared among blocks."}, "Sorting",
                {{"Experts", spec_.experts},
                 {"RowColumns", spec_.top_k},
                 {"Threads", launch.threads},
                 {"Padders", task_ == kSortTask ? padding_blocks(spec_, launch.threads) : 0}});
  const bool tiled = task_ == kCountTask || task_ == kSortTask;
  tile_ = kernel.call(tiled ? Template{"sort/tiles.cuh", "this_tile", "Find the slots that this block places."}
                            : Template{"sort/few.cuh", "only_tile", "This block places every slot."},
                      {given("rows")}, {.result = "tile", .early = true});
  if (spec_.sort == Sort::Blocks && task_ != kCountTask)
    blocking_ = kernel.call({"sort/blocking.cuh", "blocking", "Prepare to divide by the block size."},
                            {given("block_size")}, {.result = "blocks", .early = true});
  if (tiled)
    counts_ = kernel.call({"sort/count.cuh", "clear_counts", "Start every expert's count at 0."}, {},
                          {.result = "tally", .early = true});
}

void SortBuilder::build() {
  kernel_.wait();
  if (schedule_.late)
    kernel_.move_trigger_here();
  const Value experts = experts_of(given("ids"));
  if (task_ == kCountTask) {
    kernel_.call({"sort/count.cuh", "count_tile", "Count this tile's slots."},
                 {updates(counts_), tile_, reads(experts)});
    kernel_.call({"sort/table.cuh", "store_counts", "Write this tile's line of the table."},
                 {reads(counts_), writes(kernel_.workspace(DType::I32))});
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
  if (blocking_)
    kernel_.call({"sort/few_blocks.cuh", "fill_blocks", "Start with padding everywhere."},
                 {tile_, blocking_, given("sorted_length"), output("sorted_ids"), output("expert_ids")});
}

void SortBuilder::sort_columns(Value ids, Value weights) {
  const Value shared_ids = kernel_.add<ShareSlotsOp>(ids, given("ids"));
  const Value shared_weights = blocking_ ? Value() : kernel_.add<ShareSlotsOp>(weights, given("weights"));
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
  if (spec_.sort_map != SortMap::Drop)
    return experts;
  return kernel_.call({"sort/localize.cuh", "localize", "Sort by local id, and drop other ranks' experts."},
                      {experts, given("expert_map")}, {.result = "local_experts"});
}

Input SortBuilder::labels() const { return reads(spec_.sort_map == SortMap::Mark ? given("expert_map") : Value()); }

Value SortBuilder::fetch_few(Value experts) {
  return kernel_.call({"sort/few.cuh", "fetch_few", "Load this thread's slot."}, {tile_, reads(experts)},
                      {.result = "id", .constants = {{"Words", schedule_.few_warps(spec_)}}});
}

void SortBuilder::place_few(Value experts, Value id, Value weights) {
  const Value planes =
      kernel_.call({"sort/few.cuh", "list_bits", "List the slots that have each bit of an id."}, {reads(experts), id},
                   {.result = "planes", .constants = {{"Words", schedule_.few_warps(spec_)}}});
  if (blocking_) {
    kernel_.call({"sort/few_blocks.cuh", "place_few_in_blocks", kPlaceInBlocks},
                 {reads(planes), blocking_, output("sorted_ids"), output("expert_ids"), output("num_tokens_post_pad"),
                  labels()});
    return;
  }
  kernel_.call({"sort/few_ragged.cuh", "place_few_ragged", kPlaceRagged},
               {reads(planes), tile_, reads(weights), output("gather"), output("scatter"), output("sorted_weights"),
                output("routed_rows")});
  kernel_.call({"sort/few_ragged.cuh", "store_few_offsets", kStoreOffsets},
               {reads(planes), output("counts"), output("offsets")});
}

void SortBuilder::place_tile(Value experts) {
  const Value first = kernel_.call({"sort/tiles.cuh", "fetch_first", "Load this thread's first slot."},
                                   {tile_, reads(experts)}, {.result = "first_id"});
  if (schedule_.recount)
    kernel_.call({"sort/count.cuh", "count_all", "Count every slot."}, {updates(counts_), tile_, reads(experts)});
  else // the table is only read, but a launcher takes the workspace as the same type as the counting kernel does
    kernel_.call({"sort/table.cuh", "load_counts", "Add up the table of every tile's counts."},
                 {updates(counts_), updates(kernel_.workspace(DType::I32))});
  const Value positions = kernel_.call({"sort/scan.cuh", "scan_counts", "Find where each expert starts."},
                                       {updates(counts_), blocking_}, {.result = "positions"});
  if (blocking_) {
    kernel_.call({"sort/blocks.cuh", "place_in_blocks", kPlaceInBlocks},
                 {tile_, reads(experts), first, updates(positions), blocking_, output("sorted_ids"),
                  output("expert_ids"), labels()});
    kernel_.call(
        {"sort/blocks.cuh", "pad_blocks", "Pad each expert's last block, and all that follows."},
        {tile_, reads(positions), blocking_, given("sorted_length"), output("sorted_ids"), output("expert_ids")});
  } else {
    kernel_.call({"sort/ragged.cuh", "place_ragged", kPlaceRagged},
                 {tile_, reads(experts), first, updates(positions), reads(given("weights")), output("gather"),
                  output("scatter"), output("sorted_weights")});
    kernel_.call({"sort/ragged.cuh", "pad_ragged", "Fill the room that dropped slots leave."},
                 {tile_, positions, output("gather"), output("scatter"), output("sorted_weights")});
    kernel_.call({"sort/ragged.cuh", "store_offsets", kStoreOffsets},
                 {reads(positions), output("counts"), output("offsets")});
  }
  kernel_.call({"sort/place.cuh", "store_total", "Write the length in use."},
               {positions, output(blocking_ ? "num_tokens_post_pad" : "routed_rows")});
}

} // namespace moegen::moe

void moegen::SortDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  moe::SortBuilder(kernel, spec(), launch).build();
}
