#include "Compiler/KernelBuilder.h"
#include "Kinds/Gate/Schedule.h"

namespace moegen {

using moe::reads;
using moe::writes;

void GateDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  const GateSpec &spec = this->spec();
  const GateSchedule schedule = launch.schedule.get<GateSchedule>().value();
  const mlir::Value rows = kernel.argument("rows");
  kernel.layout({"gate/layout.cuh", "GateLayout", "A block's share of the product."}, "Gating",
                {{"Experts", spec.experts},
                 {"Hidden", spec.hidden_size},
                 {"TileExperts", schedule.experts},
                 {"TileRows", schedule.rows},
                 {"Warps", schedule.warps}});
  if (launch.task == kAddPartsTask) {
    kernel.wait();
    kernel.call({"gate/finish.cuh", "finish_logits", "Add each logit's parts."},
                {rows, reads(kernel.workspace(DType::F32)), writes(kernel.argument("gate_logits"))},
                {.constants = {{"Threads", launch.threads}}});
    return;
  }
  const bool tensor_cores = gate_dtype(spec) != DType::F32;
  const mlir::Value hidden =
      kernel.call({"gate/lines.cuh", "locate_hidden", "Find this thread's hidden states."},
                  {rows, kernel.argument("hidden"), kernel.argument("hidden_stride")},
                  {.result = "states", .constants = {{"TensorCores", tensor_cores}}, .early = true});
  const mlir::Value places = kernel.call({"gate/store_part.cuh", "locate_part", "Find where its sums go."}, {rows},
                                         {.result = "places", .early = true});
  kernel.wait();
  if (schedule.late)
    kernel.move_trigger_here();
  const mlir::Value weights =
      kernel.call({"gate/lines.cuh", "load_gate_weights", "Load this block's weights."},
                  {reads(kernel.argument("gate_weights"))}, {.result = "tile_weights", .early = spec.constant_tables});
  const mlir::Value slices = kernel.call({tensor_cores ? "gate/by_tensor_cores.cuh" : "gate/by_fma.cuh", "project",
                                          "Multiply them by the hidden states, a slice for each warp."},
                                         {reads(weights), reads(hidden)}, {.result = "slices"});
  const mlir::Value output =
      launch.task == kProjectTask ? kernel.argument("gate_logits") : kernel.workspace(DType::F32);
  kernel.call({"gate/store_part.cuh", "store_part", "Add the slices into this block's part of the logits."},
              {reads(slices), places, writes(output)});
}

} // namespace moegen
