#include "Kinds/Balance/Build.h"

#include "Kernel/Launch.h"

namespace moegen {

void moe::lay_out_sequences(KernelBuilder &kernel, const BalanceSpec &spec, int rows_per_block) {
  kernel.layout({"balance/layout.cuh", "BalanceLayout", "A warp takes a row."}, "Rows",
                {{"Experts", spec.experts},
                 {"Width", load_width(spec.experts, spec.logits_dtype)},
                 {"RowsPerBlock", rows_per_block},
                 {"Sequences", spec.sequences},
                 {"Interleaved", spec.interleaved},
                 {"IsSoftmax", spec.score == kSoftmax},
                 {"ZLoss", spec.z_loss}});
}

void BalanceDefinition::build(moe::KernelBuilder &kernel, const Launch &launch) const {
  using moe::reads;
  using moe::writes;
  const auto given = [&](llvm::StringRef name) { return kernel.argument(name); };
  const mlir::Value workspace = kernel.workspace(DType::F32);
  moe::lay_out_sequences(kernel, spec(), kBalanceWarps);
  if (launch.task == kSumPartsTask) {
    kernel.wait();
    kernel.call(
        {"balance/sum_parts.cuh", "sum_parts", "Add each column's parts, in a fixed order."},
        {given("rows"), reads(workspace), writes(given("prob_sums")), writes(given("counts")), writes(given("z_sums"))},
        {.constants = {{"Columns", launch.threads / kBalanceTeam},
                       {"Team", kBalanceTeam},
                       {"MostParts", most_balance_parts(spec())}}});
    return;
  }
  const mlir::Value part =
      kernel.call({"balance/sum_rows.cuh", "this_part"}, {given("rows")}, {.result = "part", .early = true});
  kernel.wait();
  const Expression score = spec().score == kSoftmax ? Expression{{Operation::X}} : score_function(spec().score);
  const mlir::Value sums = kernel.call(
      {"balance/sum_rows.cuh", "sum_probabilities", "Sum this warp's rows."},
      {part, reads(given("logits")), given("row_stride"), reads(given("valid_rows")), reads(given("is_padding"))},
      {.result = "sums", .formula = moe::formula_of(kernel, score)});
  kernel.call(
      {"balance/sum_rows.cuh", "store_part", "Add the warps' sums, and count the ids."},
      {part, sums, reads(given("ids")), writes(workspace), reads(given("valid_rows")), reads(given("is_padding"))},
      {.constants = {{"K", spec().top_k}}});
}

} // namespace moegen
