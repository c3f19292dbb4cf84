#include "Compiler/Build.h"

namespace moegen::moe {

void build_gate(KernelBuilder &kernel, const Launch &launch) {
  const auto &spec = std::get<GateSpec>(launch.spec);
  const GateSchedule schedule = launch.schedule.gate.value();
  const mlir::Value rows = kernel.argument("rows");
  kernel.add<GateLayoutOp>(
      llvm::ArrayRef{spec.experts, spec.hidden_size, schedule.experts, schedule.rows, schedule.warps});
  if (launch.task == Task::AddParts) {
    kernel.wait();
    kernel.call<FinishLogitsOp>({rows, kernel.workspace(DType::F32), kernel.argument("gate_logits")})
        .setSizes(llvm::ArrayRef{launch.threads});
    return;
  }
  auto hidden =
      kernel.call<LocateHiddenOp, PlacesType>({rows, kernel.argument("hidden"), kernel.argument("hidden_stride")});
  hidden.setSizes(llvm::ArrayRef{static_cast<int>(gate_dtype(spec) != DType::F32)});
  const mlir::Value places = kernel.call<LocatePartOp, PlacesType>({rows});
  kernel.wait();
  if (schedule.late)
    kernel.move_trigger_here();
  auto weights = kernel.call<LoadGateWeightsOp, GateWeightsType>({kernel.argument("gate_weights")});
  weights.setConstant(spec.constant_tables);
  const mlir::Value slices = kernel.call<ProjectOp, SlicesType>({weights, hidden});
  kernel.call<StorePartOp>(
      {slices, places, launch.task == Task::Project ? kernel.argument("gate_logits") : kernel.workspace(DType::F32)});
}

} // namespace moegen::moe
