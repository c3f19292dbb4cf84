// Each stage's template call.
#include "Compiler/KernelWriter.h"
#include "Compiler/Passes.h"
#include "Support/Text.h"
#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "llvm/ADT/TypeSwitch.h"

namespace moegen::moe {
namespace {

using std::to_string;

constexpr const char *kLayout = "Layout";

std::variant<mlir::Value, std::string> value_or(mlir::Value given, const char *usual) {
  if (given)
    return given;
  return usual;
}

std::string literal(const llvm::APFloat &value) { return float_literal(value.convertToFloat()); }

std::string count_of(mlir::Value columns) { return to_string(llvm::cast<ColumnsType>(columns.getType()).getCount()); }

template <class Append> std::string added_by(Append op) {
  return to_string(op.getType().getCount() - op.getInput().getType().getCount());
}

void lower(ArgumentOp /*op*/, KernelWriter & /*out*/) {}

void lower(PdlTriggerOp op, KernelWriter &out) {
  out.comment("Let the next kernel launch.");
  out.lower(op, {"intrinsics.cuh", "pdl_trigger"});
}

void lower(PdlWaitOp op, KernelWriter &out) {
  out.comment("Wait for the previous kernel's writes.");
  out.lower(op, {"intrinsics.cuh", "pdl_wait"});
}

void lower(LoadLogitsOp op, KernelWriter &out) {
  out.comment("Load the logits.");
  out.lower(op, {"load.cuh", "load_logits", {kLayout}, {out.row(), op.getLogits(), op.getRowStride()}});
}

void lower(LoadTableOp op, KernelWriter &out) {
  out.comment(op.getConstant() ? "Load a table that no running kernel writes." : "Load a table.");
  out.lower(op, {"load.cuh", "load_table", {kLayout}, {op.getTable()}});
}

void lower(PastCountOp op, KernelWriter &out) {
  out.comment("Guard: rows past the count are padding.");
  out.lower(op, {"row_flags.cuh", "past_count", {}, {out.row(), op.getCount()}});
}

void lower(RowFlagOp op, KernelWriter &out) {
  out.comment("Read this row's flag.");
  out.lower(op, {"row_flags.cuh", "row_flag", {}, {out.row(), op.getFlags()}});
}

void lower(TokenInRangeOp op, KernelWriter &out) {
  out.comment("Tell image rows by their token.");
  out.lower(
      op,
      {"row_flags.cuh", "token_in_range", {to_string(op.getLength())}, {out.row(), op.getTokenIds(), op.getFirst()}});
}

void lower(TokenOutsideOp op, KernelWriter &out) {
  out.comment("A token that the table lacks makes the row padding.");
  out.lower(op, {"given.cuh",
                 "token_outside",
                 {},
                 {out.row(), op.getTokenIds(), op.getTableRows(), value_or(op.getUnless(), "false")}});
}

void lower(LoadSwitchOp op, KernelWriter &out) { out.lower(op, {"row_flags.cuh", "load_switch", {}, {op.getFlag()}}); }

void lower(EitherOp op, KernelWriter &out) {
  out.lower(op, {"row_flags.cuh", "either", {}, {op.getFirst(), op.getSecond()}});
}

void lower(ChooseOp op, KernelWriter &out) {
  out.lower(op, {"row_flags.cuh", "choose", {}, {op.getCondition(), op.getIfTrue(), op.getIfFalse()}});
}

const char *scope(mlir::Value values) {
  return llvm::isa<ColumnsType>(values.getType()) ? "the winners." : "every expert.";
}

void lower(TransformOp op, KernelWriter &out) {
  out.comment(cat("Scale and cap the logits of ", scope(op)));
  out.lower(op, {"transform.cuh", "transform", {}, {op.getInput(), literal(op.getScale()), literal(op.getCap())}});
}

void lower(ScoreOp op, KernelWriter &out) {
  out.comment(cat("Score ", scope(op)));
  out.lower(op, {"score.cuh", op.getKeepNan() ? "map" : "score", {out.device_function_of(op)}, {op.getLogits()}});
}

void lower(SoftmaxOp op, KernelWriter &out) {
  out.comment(cat("Softmax over the row, at ", scope(op)));
  out.lower(op, {"softmax.cuh", "softmax", {}, {op.getAt(), op.getLogits()}});
}

void lower(AddBiasOp op, KernelWriter &out) {
  out.comment("Add the bias.");
  out.lower(op, {"score.cuh", "add_bias", {}, {op.getX(), op.getBias()}});
}

void lower(SinkNanOp op, KernelWriter &out) {
  out.comment("Experts whose logit is NaN rank last.");
  out.lower(op, {"score.cuh", "sink_nan", {}, {op.getKeys(), op.getLogits()}});
}

void lower(KeepGroupsOp op, KernelWriter &out) {
  out.comment(cat("Keep ", op.getKept(), " of ", op.getGroups(), " groups, by their best ", op.getTop(), "."));
  out.lower(op, {"groups.cuh",
                 "keep_groups",
                 {to_string(op.getGroups()), to_string(op.getKept()), to_string(op.getTop())},
                 {op.getValues()}});
}

void lower(ZeroOutsideOp op, KernelWriter &out) {
  out.comment("The other groups' experts compete with the key 0.");
  out.lower(op, {"groups.cuh", "zero_outside", {}, {op.getKeys(), op.getMask()}});
}

void lower(TopKOp op, KernelWriter &out) {
  const std::string count = count_of(op.getIds());
  const auto among = value_or(op.getAmong(), "moe::all_experts<Layout>()");
  const auto ignored = value_or(op.getUnless(), "false");

  Call call = {"top_k_scan.cuh", "top_k_scan", {count, op.getNarrow() ? "true" : "false"}, {op.getKeys(), among}};
  if (out.schedule().family == Family::Warp) {
    call = {"top_k_warp.cuh", "top_k_warp", call.template_arguments, {op.getKeys(), among, ignored}};
  } else if (op.getSharedKeys()) {
    call.template_arguments.push_back(to_string(out.schedule().buckets));
    call = {"top_k_filter.cuh",
            "top_k_filter",
            call.template_arguments,
            {op.getKeys(), op.getSharedKeys(), among, ignored}};
  }
  out.comment(cat("Choose the best ", count, "."));
  const mlir::Value winners = out.temporary("winners", call);
  out.define(op.getIds(), {"keys.cuh", "ids_of", {}, {winners}});
  out.define(op.getBestKeys(), {"keys.cuh", "keys_of", {}, {winners}});
}

void lower(GivenIdsOp op, KernelWriter &out) {
  out.comment("Take the ids that were given.");
  out.lower(op, {"given.cuh", "given_ids", {kLayout, count_of(op)}, {out.row(), op.getMatrix()}});
}

void lower(TableIdsOp op, KernelWriter &out) {
  out.comment("Look up the token's ids.");
  out.lower(op, {"given.cuh",
                 "table_ids",
                 {kLayout, count_of(op)},
                 {out.row(), op.getTable(), op.getTableRows(), op.getTokenIds()}});
}

void lower(InRangeOp op, KernelWriter &out) { out.lower(op, {"given.cuh", "in_range", {}, {op.getInput()}}); }

void lower(LoadSamplerOp op, KernelWriter &out) {
  out.comment("Read the seed, the offset and the mode.");
  out.lower(op, {"sample.cuh", "load_sampler", {}, {op.getSeed(), op.getMode()}});
}

void lower(DrawKeysOp op, KernelWriter &out) {
  out.comment("When drawing, rank on random keys.");
  out.lower(op, {"sample.cuh", "draw_keys", {}, {out.row(), op.getSampler(), op.getDistribution(), op.getKeys()}});
}

void lower(OpenToDrawsOp op, KernelWriter &out) {
  out.lower(op, {"sample.cuh", "open_to_draws", {}, {op.getSampler(), op.getMask()}});
}

void lower(DealIdsOp op, KernelWriter &out) {
  out.comment("In round robin, take the experts in turn.");
  out.lower(op, {"sample.cuh", "deal_ids", {}, {out.row(), op.getSampler(), op.getInput()}});
}

void lower(GatherOp op, KernelWriter &out) {
  out.comment("Fetch the winners' values.");
  out.lower(op, {"shared_row.cuh", "gather", {}, {op.getValues(), op.getIds()}});
}

void lower(SoftmaxOfWinnersOp op, KernelWriter &out) {
  out.comment("A renormalised softmax is a softmax over the winners alone.");
  out.lower(op, {"softmax.cuh", "softmax_of_winners", {}, {op.getInput()}});
}

void lower(MakeFiniteOp op, KernelWriter &out) { out.lower(op, {"weights.cuh", "make_finite", {}, {op.getInput()}}); }

void lower(RenormalizeOp op, KernelWriter &out) {
  out.comment("Renormalise.");
  // A softmax over thousands of experts can be denormal where its accuracy is still promised.
  const bool denormal = !op->getParentOfType<RouterOp>().getOps<SoftmaxOp>().empty();
  out.lower(op,
            {"weights.cuh", "renormalize", {denormal ? "true" : "false"}, {op.getInput(), literal(op.getEpsilon())}});
}

void lower(RenormalizeTailOp op, KernelWriter &out) {
  out.comment("Renormalise, by the logits if the scores are too small.");
  out.lower(op, {"tail.cuh",
                 "renormalize_tail",
                 {},
                 {op.getInput(), op.getLogits(), op.getIds(), literal(op.getSlope()), literal(op.getEpsilon())}});
}

void lower(ScaleOp op, KernelWriter &out) {
  out.lower(op, {"weights.cuh", "scale", {}, {op.getInput(), op.getFactor()}});
}

void lower(LookUpOp op, KernelWriter &out) {
  out.comment("Fetch the winners' entries of a table.");
  out.lower(op, {"load.cuh", "look_up", {}, {op.getTable(), op.getIds()}});
}

void lower(MultiplyOp op, KernelWriter &out) {
  out.lower(op, {"weights.cuh", "multiply", {}, {op.getInput(), op.getFactors()}});
}

void lower(DropMissingOp op, KernelWriter &out) {
  out.lower(op, {"given.cuh", "drop_missing", {}, {op.getInput(), op.getIds()}});
}

void lower(RemapOp op, KernelWriter &out) {
  out.comment("Map to physical ids.");
  out.lower(op, {"remap.cuh", "remap", {}, {op.getInput(), op.getMap()}});
}

void lower(PickReplicasOp op, KernelWriter &out) {
  out.comment("Pick a replica of each expert.");
  out.lower(op,
            {"remap.cuh", "pick_replicas", {}, {out.row(), op.getInput(), op.getMap(), op.getWidth(), op.getCounts()}});
}

void lower(CountLoadOp op, KernelWriter &out) {
  out.comment("Count the load.");
  out.lower(op,
            {"count.cuh", "count_load", {}, {out.row(), op.getIds(), op.getLoad(), op.getSize(), op.getRecording()}});
}

void lower(AppendIdsOp op, KernelWriter &out) {
  out.lower(op, {"shared_experts.cuh", "append_ids", {added_by(op)}, {op.getInput(), to_string(op.getFirst())}});
}

void lower(AppendWeightsOp op, KernelWriter &out) {
  out.comment("Add the shared experts.");
  out.lower(op, {"shared_experts.cuh",
                 "append_weights",
                 {added_by(op), op.getRelative() ? "true" : "false"},
                 {op.getInput(), op.getWeight()}});
}

void lower(PackOp op, KernelWriter &out) { out.lower(op, {"store.cuh", "pack", {}, {op.getIds(), op.getWeights()}}); }

void lower(StoreDenseOp op, KernelWriter &out) {
  out.comment("Write an element for every expert.");
  out.lower(op,
            {"store.cuh",
             "store_dense",
             {},
             {out.row(), op.getValues(), op.getIds(), op.getOutput(), literal(op.getFill()), literal(op.getLowest())}});
}

void lower(PadOp op, KernelWriter &out) {
  const bool weights = op.getType().getElement().isFloat();
  const std::string value = weights ? float_literal(static_cast<float>(op.getValue())) : to_string(op.getValue());
  out.lower(op, {"store.cuh", "pad", {}, {op.getInput(), op.getIsPadding(), value}});
}

void lower(StoreOp op, KernelWriter &out) {
  out.lower(op, {"store.cuh", "store", {}, {out.row(), op.getColumns(), op.getOutput()}});
}

void lower(ShareOp op, KernelWriter &out) {
  out.lower(op, {"shared_row.cuh", "share", {to_string(out.fresh_id())}, {op.getValues()}});
}

void lower(ReloadLogitsOp op, KernelWriter &out) {
  out.comment("Fetch the winners' logits.");
  out.lower(op, {"load.cuh", "reload_logits", {}, {out.row(), op.getLogits(), op.getRowStride(), op.getIds()}});
}

void lower(AddPartsOp op, KernelWriter &out) {
  out.comment("Add the gate's parts into the logits.");
  out.lower(op, {"gate_parts.cuh", "add_parts", {kLayout, to_string(op.getCount())}, {out.row(), op.getParts()}});
}

void lower(RoundLogitsOp op, KernelWriter &out) {
  out.lower(op, {"gate_parts.cuh", "round_logits", {element_name(op.getElement())}, {op.getInput()}});
}

void lower(StoreRowOp op, KernelWriter &out) {
  out.comment("Write the logits, if they are wanted.");
  out.lower(op, {"gate_parts.cuh", "store_row", {}, {out.row(), op.getValues(), op.getOutput()}});
}

void lower(ShareSlotsOp op, KernelWriter &out) {
  out.lower(op, {"dispatch_slots.cuh", "share_slots", {}, {out.row(), op.getColumns(), op.getLike()}});
}

void lower(ApplyOp op, KernelWriter &out) {
  Call call = {"activation.cuh", "apply", {out.device_function_of(op)}};
  llvm::append_range(call.arguments, op->getOperands());
  out.lower(op, call);
}

template <class Op>
  requires requires { Op::kLayout; }
void lower(Op op, KernelWriter &out) {
  out.name_layout(Op::kLayout, Op::kType, op.getSizes());
}

template <class Op>
  requires requires { Op::kTemplate; }
void lower(Op op, KernelWriter &out) {
  Call call = {Op::kTemplate.header, op->getName().stripDialect(), {Op::kTemplate.layout}};
  for (const int size : op.getSizes().value_or(llvm::ArrayRef<int>()))
    call.template_arguments.push_back(to_string(size));
  llvm::append_range(call.arguments, op->getOperands());
  out.comment(Op::kTemplate.comment);
  out.lower(op, call);
}

mlir::LogicalResult lower_stages(mlir::Block &stages, KernelWriter &out);

mlir::LogicalResult lower_loop(EachTurnOp op, KernelWriter &out) {
  out.comment("Take turns at the valid rows.");
  out.open_loop(
      op.getBody()->getArgument(0),
      {"activation.cuh", "valid_turns", {ActivationLayoutOp::kLayout.layout}, {op.getRows(), op.getValidRows()}});
  const mlir::LogicalResult result = lower_stages(*op.getBody(), out);
  out.close_loop();
  return result;
}

template <class Op> mlir::LogicalResult lower_stage(Op op, KernelWriter &out) {
  if constexpr (std::is_same_v<Op, EachTurnOp>) {
    return lower_loop(op, out);
  } else if constexpr (Op::template hasTrait<mlir::OpTrait::HasParent<RouterOp, KernelOp, EachTurnOp>::Impl>()) {
    lower(op, out);
    return mlir::success();
  } else {
    return op.emitOpError("is not a stage of a kernel");
  }
}

mlir::LogicalResult lower_stages(mlir::Block &stages, KernelWriter &out) {
  return mlir::success(llvm::all_of(stages, [&](mlir::Operation &stage) {
    return llvm::TypeSwitch<mlir::Operation *, bool>(&stage)
        .Case<
#define GET_OP_LIST
#include "Compiler/MoeOps.cpp.inc"
            >([&](auto op) { return lower_stage(op, out).succeeded(); })
        .Default(false);
  }));
}

mlir::LogicalResult lower_kernel(mlir::Operation *kernel, KernelWriter out) {
  if (lower_stages(kernel->getRegion(0).front(), out).failed())
    return mlir::failure();
  out.finish();
  kernel->erase();
  return mlir::success();
}

mlir::LogicalResult lower_router(RouterOp router) {
  const std::optional<RouteSchedule> schedule = RouteSchedule::parse(router.getSchedule().value_or(""));
  if (!schedule)
    return router.emitOpError("has no schedule; run moe-schedule first");
  return lower_kernel(router, KernelWriter(router, *schedule));
}

struct LoweringPass : mlir::PassWrapper<LoweringPass, mlir::OperationPass<mlir::ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LoweringPass)
  [[nodiscard]] llvm::StringRef getArgument() const override { return "moe-to-emitc"; }
  [[nodiscard]] llvm::StringRef getDescription() const override { return "Lower stages to calls of the templates"; }
  void getDependentDialects(mlir::DialectRegistry &registry) const override {
    registry.insert<mlir::emitc::EmitCDialect>();
  }

protected:
  void runOnOperation() override {
    for (const RouterOp router : llvm::to_vector(getOperation().getOps<RouterOp>()))
      if (lower_router(router).failed())
        signalPassFailure();
    for (const KernelOp kernel : llvm::to_vector(getOperation().getOps<KernelOp>()))
      if (lower_kernel(kernel, KernelWriter(kernel)).failed())
        signalPassFailure();
  }
};

} // namespace

std::unique_ptr<mlir::Pass> create_lowering_pass() { return std::make_unique<LoweringPass>(); }

} // namespace moegen::moe
