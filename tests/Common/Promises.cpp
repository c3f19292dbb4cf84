#include "Common/Promises.h"

#include "Common/Assertions.h"
#include "Reference/Samples.h"
#include "Spec/Names.h"
#include "Tensor/ArgumentTensors.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

Tensor rows_from(const Tensor &matrix, std::int64_t first, std::int64_t count) {
  const std::size_t length = matrix.shape[1] * size_of(matrix.dtype);
  return {matrix.dtype, {count, matrix.shape[1]}, matrix.bytes.substr(first * length, count * length)};
}

// The rows change their places in a tile, and lose their neighbours, some of which are NaN.
void expect_batch_invariance(const Plan &plan, const Device &device, std::int64_t rows) {
  const Tensors inputs = sample_inputs(plan.spec(), rows, Sample::Hard, 5);
  const Tensor whole = run_plan(plan, device, inputs).at("gate_logits");
  for (const auto &[first, count] : {std::pair<std::int64_t, std::int64_t>{rows - 1, 1}, {rows / 3, rows - rows / 3}}) {
    Tensors some = inputs;
    some["hidden"] = rows_from(inputs.at("hidden"), first, count);
    EXPECT_TRUE(same_bits(run_plan(plan, device, some), {{"gate_logits", rows_from(whole, first, count)}}))
        << count << " rows from " << first;
  }
}

// A row with a single 1 picks a weight out, and all 24 of its bits must arrive.
void expect_weights_are_not_rounded(const Plan &plan, const Device &device, const GateSpec &spec) {
  Tensors inputs = sample_inputs(spec, 1, Sample::Ordinary, 6);
  inputs["hidden"] = Tensor::zeros(spec.hidden_dtype, {1, spec.hidden_size});
  inputs["hidden"].set(spec.hidden_size - 1, 1);
  Tensor wanted = Tensor::zeros(spec.logits_dtype, {1, spec.experts});
  for (int e = 0; e < spec.experts; ++e)
    wanted.set(e, inputs.at("gate_weights").number((e + 1) * spec.hidden_size - 1));
  EXPECT_TRUE(same_bits(run_plan(plan, device, inputs), {{"gate_logits", wanted}}));
}

void expect_logits_are_optional(const Plan &plan, const Device &device, std::int64_t rows) {
  const Tensors inputs = sample_inputs(plan.spec(), rows, Sample::Hard, 11);
  Tensors expected = run_plan(plan, device, inputs);
  expected.erase("gate_logits");
  const DeviceCall call(plan.spec(), device, inputs);
  RouteArgs args = call.args();
  args.gate_logits = nullptr;
  plan.launch(args, nullptr);
  EXPECT_TRUE(same_bits(call.outputs(), expected));
}

void expect_lopsided_ids_are_sorted(const Plan &plan, const Device &device, const SortSpec &spec, std::int64_t rows) {
  Tensors inputs = sample_inputs(spec, rows, Sample::Ordinary, 7);
  for (const int id : {spec.experts - 1, spec.experts}) {
    inputs["ids"] = Tensor::of(spec.ids_dtype, {rows, spec.top_k}, std::vector<double>(rows * spec.top_k, id));
    EXPECT_TRUE(routes_right(spec, inputs, run_plan(plan, device, inputs))) << "every id is " << id;
  }
}

void expect_a_longer_length_is_filled(const Plan &plan, const Device &device, std::int64_t rows) {
  const Tensors inputs = sample_inputs(plan.spec(), rows, Sample::Hard, 8);
  const DeviceCall call(plan.spec(), device, inputs);
  BoundArgs bound = call.bound();
  SortOutputs &sort = bound.given.sort;
  sort.sorted_length += 1001;
  Tensors longer = {{"sorted_ids", Tensor::zeros(DType::I32, {sort.sorted_length})},
                    {"expert_ids", Tensor::zeros(DType::I32, {(sort.sorted_length - 1) / sort.block_size + 1})}};
  std::map<std::string, std::shared_ptr<void>> memory;
  for (const auto &[name, zeros] : longer) {
    memory[name] = device.allocate(zeros.bytes.size());
    device.copy(memory[name].get(), zeros.bytes.data(), zeros.bytes.size());
  }
  sort.sorted_ids = static_cast<std::int32_t *>(memory["sorted_ids"].get());
  sort.expert_ids = static_cast<std::int32_t *>(memory["expert_ids"].get());
  plan.launch(bound, nullptr);
  for (auto &[name, tensor] : longer)
    device.copy(tensor.bytes.data(), memory[name].get(), tensor.bytes.size());
  longer.merge(call.outputs());
  EXPECT_TRUE(routes_right(plan.spec(), inputs, longer));
}

void expect_valid_rows_is_clamped(const Plan &plan, const Device &device, std::int64_t rows) {
  Tensors inputs = sample_inputs(plan.spec(), rows, Sample::Ordinary, 9);
  for (const double valid_rows : {-0x1p31, 0.0, 1.0, static_cast<double>(rows + 1), 0x1p31 - 1}) {
    inputs["valid_rows"] = Tensor::of(DType::I32, {1}, {valid_rows});
    EXPECT_TRUE(routes_right(plan.spec(), inputs, run_plan(plan, device, inputs))) << "valid_rows " << valid_rows;
  }
}

void expect_constants_are_launch_arguments(const Plan &plan, const Device &device, ActivationSpec spec,
                                           std::int64_t rows) {
  const Tensors inputs = sample_inputs(spec, rows, Sample::Hard, 10);
  double value = 0;
  for (const Constant &constant : kConstants)
    if (takes(spec.formula, constant))
      spec.*constant.in_spec = value += 0.75;
  const DeviceCall call(plan.spec(), device, inputs);
  BoundArgs bound = call.bound();
  bound.constants = constants_of(spec);
  plan.launch(bound, nullptr);
  EXPECT_TRUE(routes_right(spec, inputs, call.outputs()));
}

} // namespace

void expect_promises_are_kept(const Plan &plan, const Device &device, std::int64_t rows) {
  if (const auto *gate = std::get_if<GateSpec>(&plan.spec())) {
    expect_batch_invariance(plan, device, rows);
    expect_weights_are_not_rounded(plan, device, *gate);
  }
  if (router_of(plan.spec()) && gate_of(spec_at(plan.spec(), rows)))
    expect_logits_are_optional(plan, device, rows);
  if (const auto *sort = std::get_if<SortSpec>(&plan.spec()))
    expect_lopsided_ids_are_sorted(plan, device, *sort, rows);
  if (const auto sort = sort_of(plan.spec()); sort && sort->sort == Sort::Blocks)
    expect_a_longer_length_is_filled(plan, device, rows);
  if (const auto activation = activation_of(plan.spec())) {
    expect_valid_rows_is_clamped(plan, device, rows);
    expect_constants_are_launch_arguments(plan, device, *activation, rows);
  }
}

} // namespace moegen::test
