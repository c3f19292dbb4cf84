#include "Kinds/Rows/Build.h"

#include "Support/Text.h"
#include "Tensor/DType.h"

namespace moegen {

using mlir::Value;
using moe::reads;
using moe::writes;

namespace {

void trigger_after_waits(mlir::Block &body) {
  for (moe::PdlTriggerOp trigger : llvm::to_vector(body.getOps<moe::PdlTriggerOp>())) {
    body.walk([&](moe::PdlWaitOp wait) {
      wait->getBlock()->getOperations().insertAfter(wait->getIterator(), trigger->clone());
    });
    trigger.erase();
  }
}

} // namespace

Value lay_out_row(moe::KernelBuilder &kernel, const RowWork &work, const RowSchedule &schedule,
                  std::optional<int> threads, bool is_aligned) {
  return kernel.layout({"stream/row_layout.cuh", "RowLayout",
                        is_aligned ? "A thread's share of a row, where all tensors are aligned."
                                   : "A thread's share of a row, at any alignment."},
                       is_aligned ? "AlignedRow" : "AnyRow",
                       {{"T", cat("moe::", name_of(work.dtype))},
                        {"Width", work.width},
                        {"Length", schedule.vector},
                        {"Unroll", schedule.unroll},
                        {"Threads", threads.value_or(schedule.block_threads(work.width))},
                        {"Parts", schedule.parts(work.width)},
                        {"Rows", schedule.rows_in_block(work)},
                        {"Aligned", is_aligned}});
}

void build_over_rows(moe::KernelBuilder &kernel, const RowWork &work, const Launch &launch,
                     llvm::function_ref<void(Value place)> steps) {
  llvm::SmallVector<moe::Input> tensors;
  for (const Argument &argument : launch.spec->signature().listed())
    if (argument.role == Role::Stride || (!argument.is_scalar() && !argument.is_one_element()))
      tensors.push_back(kernel.argument(argument.name));
  const RowSchedule schedule = launch.schedule.get<RowSchedule>().value();
  // Any other grid has its own rule for which blocks have work.
  const Value rows = launch.blocks == Extent::rows() * schedule.parts(work.width) ? kernel.argument("rows") : Value();
  Value aligned;
  for (const bool is_aligned : {true, false}) {
    lay_out_row(kernel, work, schedule, /*threads=*/{}, is_aligned);
    if (is_aligned)
      aligned = kernel.call({"stream/alignment.cuh", "are_aligned"}, tensors, {.result = "aligned", .early = true});
    kernel.for_each(
        kernel.call({"stream/alignment.cuh", "place_if_suited"}, {aligned, rows}, {.result = "suited", .early = true}),
        "place", steps);
  }
  if (schedule.late)
    trigger_after_waits(*kernel.builder().getBlock());
}

Value find_share(moe::KernelBuilder &kernel, Value place, llvm::StringRef matrix) {
  return kernel.call({"stream/row.cuh", "find_share"},
                     {place, kernel.argument(matrix), kernel.argument(matrix.str() + "_stride")},
                     {.result = matrix.str() + "_share", .early = true});
}

Value load_share(moe::KernelBuilder &kernel, Value place, Value share, llvm::StringRef result) {
  return kernel.call({"stream/row.cuh", "load_share"}, {place, reads(share)}, {.result = result});
}

void store_share(moe::KernelBuilder &kernel, Value place, Value row, llvm::StringRef matrix) {
  kernel.call({"stream/row.cuh", "store_share"},
              {place, row, writes(kernel.argument(matrix)), kernel.argument(matrix.str() + "_stride")});
}

Value round_row(moe::KernelBuilder &kernel, Value floats, llvm::StringRef result) {
  return kernel.call({"stream/row.cuh", "round_row"}, {floats}, {.result = result});
}

Quantizer::Quantizer(moe::KernelBuilder &kernel, const ResultMatrix &matrix, Value rows)
    : kernel_(kernel), matrix_(matrix) {
  if (matrix.scale_count() > 0)
    scales_ = kernel.call({"stream/scales.cuh", "locate_scales"}, {rows, writes(kernel.argument("scales"))},
                          {.result = "scale_table",
                           .constants = {{"Groups", matrix.scale_count()},
                                         {"ColumnMajor", matrix.quantization.column_major_scales},
                                         {"Experts", matrix.experts}}});
  if (matrix.quantization.quantize == Quantize::Tensor)
    tensor_scale_ = kernel.call({"stream/quantize.cuh", "load_tensor_scale"}, {reads(kernel.argument("tensor_scale"))},
                                {.result = "given_scale"});
}

Value Quantizer::quantize(Value row) const {
  constexpr std::array kLikes = {"Vllm", "VllmTriton", "Sglang", "DeepEp"};
  const Quantization &how = matrix_.quantization;
  const moe::TemplateArgument whose = {"Whose",
                                       cat("moe::Like::", kLikes.at(static_cast<std::size_t>(how.quantize_like)))};
  if (how.quantize == Quantize::Group)
    return kernel_.call({"stream/quantize.cuh", "quantize_groups", "Quantise each 128 columns."}, {row},
                        {.result = "fp8", .constants = {whose, {"PowerOfTwo", how.power_of_two_scales}}});
  if (how.quantize == Quantize::Row)
    return kernel_.call({"stream/quantize.cuh", "quantize_row", "Quantise the row."}, {row},
                        {.result = "fp8", .constants = {whose}});
  return kernel_.call({"stream/quantize.cuh", "quantize_by_scale", "Quantise by the tensor's scale."},
                      {row, tensor_scale_}, {.result = "fp8"});
}

Value Quantizer::bytes_of(Value quantized) const {
  return kernel_.call({"stream/quantize.cuh", "bytes_of"}, {quantized}, {.result = "bytes"});
}

void Quantizer::store(Value place, Value row) const {
  const Value quantized = matrix_.is_quantized() ? quantize(row) : Value();
  store_share(kernel_, place, quantized ? bytes_of(quantized) : row, matrix_.name);
  if (scales_)
    kernel_.call({"stream/scales.cuh", "store_scales"}, {place, quantized, writes(scales_)});
}

} // namespace moegen
