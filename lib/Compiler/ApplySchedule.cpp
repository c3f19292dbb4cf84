// The rewrites that depend on the schedule. None changes a result's bits.
#include "Compiler/Passes.h"
#include "Compiler/Rewriting.h"
#include "Spec/RouteSchedule.h"

namespace moegen::moe {
namespace {

using mlir::failure;
using mlir::LogicalResult;
using mlir::PatternRewriter;
using mlir::success;

// gather(load_logits(p), ids) => reload_logits(p, ids)
LogicalResult reload_winners(GatherOp gather, PatternRewriter &rewriter) {
  auto load = gather.getValues().getDefiningOp<LoadLogitsOp>();
  if (!load)
    return failure();
  rewriter.replaceOpWithNewOp<ReloadLogitsOp>(gather, load.getLogits(), load.getRowStride(), gather.getIds());
  return success();
}

// gather(load_table(p), ids) => look_up(p, ids)
LogicalResult look_up_winners(GatherOp gather, PatternRewriter &rewriter) {
  auto load = gather.getValues().getDefiningOp<LoadTableOp>();
  if (!load)
    return failure();
  rewriter.replaceOpWithNewOp<LookUpOp>(gather, load.getTable(), gather.getIds());
  return success();
}

// choose(c, load_table(a), load_table(b)) => load_table(choose(c, a, b))
LogicalResult load_chosen_table(ChooseOp choose, PatternRewriter &rewriter) {
  auto if_true = choose.getIfTrue().getDefiningOp<LoadTableOp>();
  auto if_false = choose.getIfFalse().getDefiningOp<LoadTableOp>();
  if (!if_true || !if_false)
    return failure();
  const mlir::Value table =
      ChooseOp::create(rewriter, choose.getLoc(), choose.getCondition(), if_true.getTable(), if_false.getTable());
  rewriter.replaceOpWithNewOp<LoadTableOp>(choose, choose.getType(), table);
  return success();
}

// One copy in shared memory serves all who need a row there.
mlir::Value shared_copy(mlir::Value values) {
  for (mlir::Operation *user : values.getUsers())
    if (auto share = llvm::dyn_cast<ShareOp>(user))
      return share;
  mlir::OpBuilder builder(values.getContext());
  builder.setInsertionPointAfterValue(values);
  return ShareOp::create(builder, values.getLoc(), values);
}

void share_rows(RouterOp router, const RouteSchedule &schedule) {
  for (mlir::Operation &stage : *router.getBody()) {
    if (llvm::isa<GatherOp, KeepGroupsOp>(stage) && llvm::isa<PerExpertType>(stage.getOperand(0).getType()))
      stage.setOperand(0, shared_copy(stage.getOperand(0)));
    if (auto top_k = llvm::dyn_cast<TopKOp>(stage); top_k && schedule.buckets > 0)
      top_k.getSharedKeysMutable().assign(shared_copy(top_k.getKeys()));
  }
}

void place_around_wait(RouterOp router, const RouteSchedule &schedule) {
  for (const PdlWaitOp wait : llvm::to_vector(router.getOps<PdlWaitOp>()))
    for (LoadTableOp load : llvm::to_vector(router.getOps<LoadTableOp>()))
      if (load.getConstant() && load.getTable().getDefiningOp()->isBeforeInBlock(wait))
        load->moveBefore(wait);
  if (schedule.trigger == Trigger::AfterSelection)
    for (const PdlTriggerOp trigger : llvm::to_vector(router.getOps<PdlTriggerOp>()))
      for (const TopKOp top_k : router.getOps<TopKOp>())
        trigger->moveAfter(top_k);
}

// wait, load_gate_weights constant => load_gate_weights constant, wait
void load_weights_early(KernelOp kernel) {
  for (const PdlWaitOp wait : llvm::to_vector(kernel.getOps<PdlWaitOp>()))
    for (LoadGateWeightsOp load : llvm::to_vector(kernel.getOps<LoadGateWeightsOp>()))
      if (load.getConstant())
        load->moveBefore(wait);
}

struct SchedulePass : mlir::PassWrapper<SchedulePass, mlir::OperationPass<mlir::ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SchedulePass)
  SchedulePass() = default;
  SchedulePass(const SchedulePass &other) : PassWrapper(other) {}
  [[nodiscard]] llvm::StringRef getArgument() const override { return "moe-schedule"; }
  [[nodiscard]] llvm::StringRef getDescription() const override { return "Fit kernels to a schedule"; }

  Option<std::string> name{*this, "name", llvm::cl::desc("A router's schedule, as `moe-gen schedules` prints it")};

protected:
  void runOnOperation() override {
    for (const KernelOp kernel : getOperation().getOps<KernelOp>())
      load_weights_early(kernel);
    if (getOperation().getOps<RouterOp>().empty())
      return;
    const std::optional<RouteSchedule> schedule = RouteSchedule::parse(name.getValue());
    if (!schedule) {
      getOperation().emitError("no schedule is named '") << name << "'";
      signalPassFailure();
      return;
    }
    mlir::RewritePatternSet patterns(&getContext());
    patterns.add(reload_winners).add(look_up_winners);
    // With many keys a lane, registers and shared memory limit the speed, and the latency of a load does not.
    if (schedule->family == Family::Lanes)
      patterns.add(gather_earlier).add(load_chosen_table);
    if (rewrite(getOperation(), std::move(patterns)).failed())
      signalPassFailure();

    for (RouterOp router : getOperation().getOps<RouterOp>()) {
      router.setSchedule(name.getValue());
      share_rows(router, *schedule);
      place_around_wait(router, *schedule);
    }
  }
};

} // namespace

std::unique_ptr<mlir::Pass> create_schedule_pass(const std::string &schedule) {
  auto pass = std::make_unique<SchedulePass>();
  pass->name = schedule;
  return pass;
}

} // namespace moegen::moe
