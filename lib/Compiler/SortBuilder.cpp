#include "Compiler/SortBuilder.h"

namespace moegen::moe {

using mlir::Value;

SortBuilder::SortBuilder(const SortSpec &spec, KernelBuilder &kernel, int threads, Blocks blocks)
    : spec_(spec), kernel_(kernel), grid_(blocks) {
  kernel.add<SortLayoutOp>(llvm::ArrayRef{spec.experts, spec.top_k, threads});
  const Value rows = kernel.argument("rows");
  tile_ = blocks == Blocks::One ? Value(kernel.call<OnlyTileOp, TileType>({rows}))
                                : kernel.call<ThisTileOp, TileType>({rows});
  if (spec.sort == Sort::Blocks)
    blocking_ = kernel.call<BlockingOp, BlockingType>({kernel.argument("block_size")});
  counts_ = kernel.call<ClearCountsOp, CountsType>({});
}

void SortBuilder::build(Task task, bool recount) {
  kernel_.wait();
  const Value experts = experts_of(kernel_.argument("ids"));
  if (task == Task::Count) {
    if (blocking_)
      blocking_.getDefiningOp()->erase();
    kernel_.call<CountTileOp>({counts_, tile_, experts});
    kernel_.call<StoreCountsOp>({counts_, kernel_.workspace(DType::I32)});
    return;
  }
  const Value first = kernel_.call<FetchFirstOp, FetchedType>({tile_, experts});
  if (recount)
    kernel_.call<CountAllOp>({counts_, tile_, experts});
  else
    kernel_.call<LoadCountsOp>({counts_, kernel_.workspace(DType::I32)});
  place(experts, first, kernel_.argument("weights"));
}

void SortBuilder::fill() {
  if (blocking_)
    kernel_.call<FillBlocksOp>({tile_, blocking_, kernel_.argument("sorted_length"), kernel_.argument("sorted_ids"),
                                kernel_.argument("expert_ids")});
}

void SortBuilder::sort_columns(Value ids, Value weights) {
  const Value experts = experts_of(kernel_.add<ShareSlotsOp>(ids, kernel_.argument("ids")));
  const Value shared_weights = blocking_ ? Value() : kernel_.add<ShareSlotsOp>(weights, kernel_.argument("weights"));
  kernel_.add<CountColumnsOp>(counts_, ids, experts);
  place(experts, kernel_.call<FetchFirstOp, FetchedType>({tile_, experts}), shared_weights);
}

Value SortBuilder::experts_of(Value ids) {
  const Value experts = kernel_.call<SlotIdsOp, SlotIdsType>({ids});
  if (spec_.sort_map != SortMap::Drop)
    return experts;
  return kernel_.call<LocalizeOp, SlotIdsType>({experts, kernel_.argument("expert_map")});
}

void SortBuilder::place(Value experts, Value first, Value weights) {
  const auto given = [&](llvm::StringRef name) { return kernel_.argument(name); };
  const Value positions = kernel_.call<ScanCountsOp, PositionsType>({counts_, blocking_});
  kernel_.call<StoreTotalOp>({positions, given(blocking_ ? "num_tokens_post_pad" : "routed_rows")});
  if (!blocking_) {
    kernel_.call<PlaceRaggedOp>(
        {tile_, experts, first, positions, weights, given("gather"), given("scatter"), given("sorted_weights")});
    kernel_.call<PadRaggedOp>({tile_, positions, given("gather"), given("scatter"), given("sorted_weights")});
    kernel_.call<StoreOffsetsOp>({positions, given("counts"), given("offsets")});
    return;
  }
  const Value labels = spec_.sort_map == SortMap::Mark ? given("expert_map") : Value();
  kernel_.call<PlaceInBlocksOp>(
      {tile_, experts, first, positions, blocking_, given("sorted_ids"), given("expert_ids"), labels});
  if (grid_ == Blocks::Many)
    kernel_.call<PadBlocksOp>(
        {tile_, positions, blocking_, given("sorted_length"), given("sorted_ids"), given("expert_ids")});
}

} // namespace moegen::moe
