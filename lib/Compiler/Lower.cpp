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

void lower(ChooseOp op, KernelWriter &out) {
  out.lower(op, {"row_flags.cuh", "choose", {}, {op.getCondition(), op.getIfTrue(), op.getIfFalse()}});
}

const char *scope(mlir::Value values) {
  return llvm::isa<ColumnsType>(values.getType()) ? "the winners." : "every expert.";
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

void lower(TopKOp op, KernelWriter &out) {
  const std::string count = to_string(op.getIds().getType().getCount());
  const auto either = [](mlir::Value given, const char *usual) -> std::variant<mlir::Value, std::string> {
    if (given)
      return given;
    return usual;
  };
  const auto among = either(op.getAmong(), "moe::all_experts<Layout>()");
  const auto ignored = either(op.getUnless(), "false");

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
  out.lower(op, {"weights.cuh", "renormalize", {}, {op.getInput(), float_literal(op.getEpsilon().convertToFloat())}});
}

void lower(ScaleOp op, KernelWriter &out) {
  out.lower(op, {"weights.cuh", "scale", {}, {op.getInput(), op.getFactor()}});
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

mlir::LogicalResult lower_stage(mlir::Operation &stage, KernelWriter &out) {
  return llvm::TypeSwitch<mlir::Operation *, mlir::LogicalResult>(&stage)
      .Case<
#define GET_OP_LIST
#include "Compiler/MoeOps.cpp.inc"
          >([&](auto op) -> mlir::LogicalResult {
        if constexpr (decltype(op)::template hasTrait<mlir::OpTrait::HasParent<RouterOp>::Impl>()) {
          lower(op, out);
          return mlir::success();
        } else {
          return op.emitOpError("is not a stage of a router");
        }
      });
}

mlir::LogicalResult lower_router(RouterOp router) {
  const std::optional<Schedule> schedule = Schedule::parse(router.getSchedule().value_or(""));
  if (!schedule)
    return router.emitOpError("has no schedule; run moe-schedule first");
  KernelWriter out(router, *schedule);
  for (mlir::Operation &stage : *router.getBody())
    if (lower_stage(stage, out).failed())
      return mlir::failure();
  out.finish();
  router.erase();
  return mlir::success();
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
  }
};

} // namespace

std::unique_ptr<mlir::Pass> create_lowering_pass() { return std::make_unique<LoweringPass>(); }

} // namespace moegen::moe
