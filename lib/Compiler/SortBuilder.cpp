#include "Compiler/SortBuilder.h"

namespace moegen::moe {

using mlir::Value;

SortBuilder::SortBuilder(KernelBuilder &kernel, const Launch &launch)
    : kernel_(kernel), task_(launch.task), spec_(sort_of(launch.spec).value()),
      schedule_(launch.schedule.sort.value()) {
  kernel.add<SortLayoutOp>(
      llvm::ArrayRef{spec_.experts, spec_.top_k, launch.threads, static_cast<int>(launch.grid.extra_blocks)});
  const bool tiled = task_ == Task::Count || task_ == Task::Sort;
  tile_ = tiled ? Value(kernel.call<ThisTileOp, TileType>({given("rows")}))
                : kernel.call<OnlyTileOp, TileType>({given("rows")});
  if (spec_.sort == Sort::Blocks && task_ != Task::Count)
    blocking_ = kernel.call<BlockingOp, BlockingType>({given("block_size")});
  if (tiled)
    counts_ = kernel.call<ClearCountsOp, CountsType>({});
}

void SortBuilder::build() {
  kernel_.wait();
  if (schedule_.late)
    kernel_.move_trigger_here();
  const Value experts = experts_of(given("ids"));
  if (task_ == Task::Count) {
    kernel_.call<CountTileOp>({counts_, tile_, experts});
    kernel_.call<StoreCountsOp>({counts_, kernel_.workspace(DType::I32)});
  } else if (task_ == Task::Sort) {
    place_tile(experts);
  } else {
    const Value id = fetch_few(experts);
    fill();
    if (blocking_)
      kernel_.call<WaitForBlockOp>({});
    place_few(experts, id, given("weights"));
  }
}

void SortBuilder::fill() {
  if (blocking_)
    kernel_.call<FillBlocksOp>({tile_, blocking_, given("sorted_length"), given("sorted_ids"), given("expert_ids")});
}

void SortBuilder::sort_columns(Value ids, Value weights) {
  const Value shared_ids = kernel_.add<ShareSlotsOp>(ids, given("ids"));
  const Value shared_weights = blocking_ ? Value() : kernel_.add<ShareSlotsOp>(weights, given("weights"));
  kernel_.call<WaitForBlockOp>({});
  const Value experts = experts_of(shared_ids);
  place_few(experts, fetch_few(experts), shared_weights);
}

Value SortBuilder::experts_of(Value ids) {
  const Value experts = kernel_.call<SlotIdsOp, SlotIdsType>({ids});
  return spec_.sort_map == SortMap::Drop ? kernel_.call<LocalizeOp, SlotIdsType>({experts, given("expert_map")})
                                         : experts;
}

Value SortBuilder::labels() const { return spec_.sort_map == SortMap::Mark ? given("expert_map") : Value(); }

Value SortBuilder::fetch_few(Value experts) {
  auto id = kernel_.call<FetchFewOp, FetchedType>({tile_, experts});
  id.setSizes(llvm::ArrayRef{schedule_.few_warps(spec_)});
  return id;
}

void SortBuilder::place_few(Value experts, Value id, Value weights) {
  auto planes = kernel_.call<ListBitsOp, PlanesType>({experts, id});
  planes.setSizes(llvm::ArrayRef{schedule_.few_warps(spec_)});
  if (blocking_) {
    kernel_.call<PlaceFewInBlocksOp>(
        {planes, blocking_, given("sorted_ids"), given("expert_ids"), given("num_tokens_post_pad"), labels()});
    return;
  }
  kernel_.call<PlaceFewRaggedOp>(
      {planes, tile_, weights, given("gather"), given("scatter"), given("sorted_weights"), given("routed_rows")});
  kernel_.call<StoreFewOffsetsOp>({planes, given("counts"), given("offsets")});
}

void SortBuilder::place_tile(Value experts) {
  const Value first = kernel_.call<FetchFirstOp, FetchedType>({tile_, experts});
  if (schedule_.recount)
    kernel_.call<CountAllOp>({counts_, tile_, experts});
  else
    kernel_.call<LoadCountsOp>({counts_, kernel_.workspace(DType::I32)});
  const Value positions = kernel_.call<ScanCountsOp, PositionsType>({counts_, blocking_});
  if (blocking_) {
    kernel_.call<PlaceInBlocksOp>(
        {tile_, experts, first, positions, blocking_, given("sorted_ids"), given("expert_ids"), labels()});
    kernel_.call<PadBlocksOp>(
        {tile_, positions, blocking_, given("sorted_length"), given("sorted_ids"), given("expert_ids")});
  } else {
    kernel_.call<PlaceRaggedOp>({tile_, experts, first, positions, given("weights"), given("gather"), given("scatter"),
                                 given("sorted_weights")});
    kernel_.call<PadRaggedOp>({tile_, positions, given("gather"), given("scatter"), given("sorted_weights")});
    kernel_.call<StoreOffsetsOp>({positions, given("counts"), given("offsets")});
  }
  kernel_.call<StoreTotalOp>({positions, given(blocking_ ? "num_tokens_post_pad" : "routed_rows")});
}

} // namespace moegen::moe
