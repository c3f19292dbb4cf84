#include "Kinds/Rows/Build.h"
#include "Kinds/Dispatch/Spec.h"

namespace moegen {
namespace {

using mlir::Value;
using moe::reads;
using moe::writes;

void copy_token(moe::KernelBuilder &kernel, const DispatchSpec &spec, const Quantizer &quantizer, Value place,
                Value share) {
  const Value table = kernel.argument("positions");
  const Value sorted_rows = kernel.argument("sorted_rows");
  const Value scales = quantizer.scales();
  const moe::TemplateArgument top_k = {"K", spec.top_k};
  const Value row = load_share(kernel, place, share, "states");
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

void zero_padding(moe::KernelBuilder &kernel, const DispatchDefinition &dispatch, int padders, Value scales) {
  const DispatchSpec &spec = dispatch.spec();
  const Value marks = kernel.argument(spec.padding == Padding::Masked ? "counts" : "m_indices");
  const Value padding =
      kernel.call({"stream/zero_padding.cuh", "padding_of_block", "The blocks after the tokens' zero the padding."},
                  {kernel.argument("rows"), kernel.argument("sorted_rows"), reads(marks)},
                  {.result = "padding", .constants = {{"Sharers", padders}, {"Experts", spec.experts}}});
  kernel.for_each(padding, "tile", [&](Value tile) {
    if (dispatch.zeroes_rows())
      kernel.call({"stream/zero_padding.cuh", "zero_rows"}, {tile, writes(kernel.argument("dispatched"))});
    if (dispatch.zeroes_scales())
      kernel.call({"stream/zero_padding.cuh", "zero_scales"}, {tile, writes(scales)});
  });
}

} // namespace

void DispatchDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  const int count = padders(launch.schedule.get<RowSchedule>().value());
  build_over_rows(kernel, work(), launch, [&](Value place) {
    const Value share = find_share(kernel, place, "hidden");
    kernel.wait();
    const Quantizer quantizer(kernel, matrix(), kernel.argument("sorted_rows"));
    const auto copy = [&](Value token) { copy_token(kernel, spec(), quantizer, token, share); };
    if (count == 0) {
      copy(place);
      return;
    }
    kernel.for_each(
        kernel.call({"stream/dispatch.cuh", "place_if_token"}, {place, kernel.argument("rows")}, {.result = "tokens"}),
        "token", copy);
    zero_padding(kernel, *this, count, quantizer.scales());
  });
}

} // namespace moegen
