#include "Kinds/Rows/Build.h"
#include "Kinds/Dispatch/Spec.h"

namespace moegen {
namespace {

using mlir::Value;
using moe::reads;
using moe::writes;

void copy_token(moe::KernelBuilder &kernel, const DispatchSpec &spec, const Quantizer &quantizer, Value place) {
  const Value table = kernel.argument("positions");
  const Value sorted_rows = kernel.argument("sorted_rows");
  const Value scales = quantizer.scales();
  const moe::TemplateArgument top_k = {"K", spec.top_k};
  const Value row = load_share(kernel, place, "hidden", "states");
  const Value positions = kernel.call({"stream/slots.cuh", "load_row_slots"}, {place, reads(table)},
                                      {.result = "targets", .constants = {top_k}});
  const Value dealt = scales ? kernel.call({"stream/dispatch_scales.cuh", "load_dealt_positions"},
                                           {place, reads(table), scales}, {.result = "dealt", .constants = {top_k}})
                             : Value();
  const Value quantized = spec.quantization.quantize == Quantize::None ? Value() : quantizer.quantize(row);
  kernel.call({"stream/dispatch.cuh", "scatter_row", "Store the row at each of its positions."},
              {place, quantized ? quantizer.bytes_of(quantized) : row, positions, writes(kernel.argument("dispatched")),
               sorted_rows});
  if (scales)
    kernel.call({"stream/dispatch_scales.cuh", "scatter_scales"},
                {place, quantized, dealt, writes(scales), sorted_rows});
}

} // namespace

void DispatchDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  const RowSchedule schedule = launch.schedule.get<RowSchedule>().value();
  const Value rows = kernel.argument("rows");
  const Value sorted_rows = kernel.argument("sorted_rows");
  lay_out_row(kernel, work(), schedule);
  const Value token =
      kernel.call({"stream/dispatch.cuh", "token_of_block"}, {rows}, {.result = "token", .early = true});
  kernel.wait();
  const Quantizer quantizer(kernel, matrix(), sorted_rows);
  kernel.for_each(token, "place", [&](Value place) { copy_token(kernel, spec(), quantizer, place); });
  if (padders(schedule) == 0)
    return;
  const Value marks = kernel.argument(spec().padding == Padding::Masked ? "counts" : "m_indices");
  const Value padding =
      kernel.call({"stream/zero_padding.cuh", "padding_of_block", "The blocks after the tokens' zero the padding."},
                  {rows, sorted_rows, reads(marks)},
                  {.result = "padding", .constants = {{"Sharers", padders(schedule)}, {"Experts", spec().experts}}});
  kernel.for_each(padding, "tile", [&](Value tile) {
    if (zeroes_rows())
      kernel.call({"stream/zero_padding.cuh", "zero_rows"}, {tile, writes(kernel.argument("dispatched"))});
    if (zeroes_scales())
      kernel.call({"stream/zero_padding.cuh", "zero_scales"}, {tile, writes(quantizer.scales())});
  });
}

} // namespace moegen
