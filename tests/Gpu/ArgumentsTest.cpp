// Each field of the gate's, the sort's and the activations' arguments reaches its kernel, from C++ and from C.
#include "Gpu/GpuTest.h"
#include "Kernel/SpecJson.h"
#include "moegen/c_api.h"

namespace moegen::test {
namespace {

template <class T> using Handle = std::unique_ptr<T, void (*)(T *)>;

template <class T>
Handle<T> prepare(const Spec &spec,
                  moegen_status (*create)(const moegen_spec *, int, const moegen_prepare_options *, T **),
                  void (*destroy)(T *)) {
  moegen_spec *c_spec = nullptr;
  T *prepared = nullptr;
  EXPECT_EQ(moegen_spec_from_json(spec_to_json(spec).dump().c_str(), &c_spec), MOEGEN_OK) << moegen_last_error();
  EXPECT_EQ(create(c_spec, 0, nullptr, &prepared), MOEGEN_OK) << moegen_last_error();
  moegen_spec_destroy(c_spec);
  return {prepared, destroy};
}

moegen_sort_outputs to_c(const SortOutputs &sort) {
  return {.block_size = sort.block_size,
          .sorted_length = sort.sorted_length,
          .sorted_ids = sort.sorted_ids,
          .expert_ids = sort.expert_ids,
          .num_tokens_post_pad = sort.num_tokens_post_pad,
          .counts = sort.counts,
          .offsets = sort.offsets,
          .gather = sort.gather,
          .scatter = sort.scatter,
          .sorted_weights = sort.sorted_weights,
          .routed_rows = sort.routed_rows};
}

// Every second row, which is what a doubled stride reads.
Tensor even_rows(const Tensor &matrix) {
  const std::size_t length = matrix.bytes.size() / matrix.shape[0];
  Tensor some = {matrix.dtype, {matrix.shape[0] / 2, matrix.shape[1]}, {}};
  for (std::int64_t row = 0; row < some.shape[0]; ++row)
    some.bytes.append(matrix.bytes, 2 * row * length, length);
  return some;
}

class GpuArguments : public GpuTest {
protected:
  template <class Args> using Launcher = std::function<void(const Args &)>;

  // The matrix of that name, if any, lies on the device with a row between each two of its own.
  template <class Args>
  void expect_right(const Spec &spec, std::int64_t rows, const std::string &spaced,
                    const std::vector<Launcher<Args>> &launchers) const {
    const Signature signature = spec->signature();
    Tensors inputs = sample_inputs(spec, rows, Sample::Hard, 0);
    const Tensors doubled = sample_inputs(spec, 2 * rows, Sample::Ordinary, 1);
    const DeviceCall wide(spec, gpu(), doubled);
    if (!spaced.empty())
      inputs[spaced] = even_rows(doubled.at(spaced));
    for (std::size_t i = 0; i < launchers.size(); ++i) {
      const DeviceCall call(spec, gpu(), inputs);
      Frame frame = call.frame();
      if (const Argument *matrix = signature.find(spaced)) {
        frame[matrix->slot].set(wide.address(spaced));
        frame[matrix->stride.value().slot()].set(2 * inputs.at(spaced).shape[1]);
      }
      Args args;
      fill_args(&args, members_of<Args>(), signature, frame);
      launchers[i](args);
      EXPECT_TRUE(routes_right(spec, inputs, call.outputs())) << "launch " << i << ", " << rows << " rows";
    }
  }
};

TEST_F(GpuArguments, Gate) {
  const GateSpec spec = {.experts = 24, .hidden_size = 8192};
  const Gate gate(spec, 0);
  const auto c_gate = prepare(spec, moegen_gate_prepare, moegen_gate_destroy);
  std::size_t bytes = 0;
  EXPECT_EQ(gate.spec(), spec);
  EXPECT_EQ(gate.gate_rows(), 64);
  EXPECT_EQ(moegen_gate_rows(c_gate.get()), 64);
  EXPECT_EQ(moegen_gate_workspace_bytes(c_gate.get(), 9, &bytes), MOEGEN_OK);
  EXPECT_EQ(bytes, gate.workspace_bytes(9));

  const auto from_cpp = [&](const GateArgs &given) {
    gate.launch(
        {given.rows, given.hidden, given.hidden_stride, given.gate_weights, given.gate_logits, given.workspace, bytes},
        stream().handle());
  };
  const auto from_c = [&](const GateArgs &given) {
    const moegen_gate_args args = {sizeof(args),       given.rows,        given.hidden,    given.hidden_stride,
                                   given.gate_weights, given.gate_logits, given.workspace, bytes,
                                   given.gate_bias};
    EXPECT_EQ(moegen_gate_launch(c_gate.get(), &args, stream().handle()), MOEGEN_OK) << moegen_last_error();
  };
  expect_right<GateArgs>(spec, 9, "hidden", {from_cpp, from_c});
}

TEST_F(GpuArguments, Sorter) {
  constexpr std::int64_t kRows = 9000;
  for (const Sort layout : {Sort::Blocks, Sort::Ragged}) {
    const SortSpec spec = {.experts = 40, .top_k = 4, .sort = layout, .sort_map = SortMap::Drop};
    const Sorter sorter(spec, 0);
    const auto c_sorter = prepare(spec, moegen_sorter_prepare, moegen_sorter_destroy);
    std::size_t bytes = 0;
    EXPECT_EQ(moegen_sorter_workspace_bytes(c_sorter.get(), kRows, &bytes), MOEGEN_OK);
    EXPECT_EQ(bytes, sorter.workspace_bytes(kRows));

    const auto from_cpp = [&](const SortArgs &given) {
      sorter.launch({given.rows, given.ids, given.weights, given.expert_map, given.workspace, bytes, given.sort},
                    stream().handle());
    };
    const auto from_c = [&](const SortArgs &given) {
      const moegen_sort_args args = {sizeof(args),
                                     given.rows,
                                     given.ids,
                                     given.weights,
                                     {given.expert_map.data, given.expert_map.element_bytes},
                                     given.workspace,
                                     bytes,
                                     to_c(given.sort),
                                     {}};
      EXPECT_EQ(moegen_sorter_launch(c_sorter.get(), &args, stream().handle()), MOEGEN_OK) << moegen_last_error();
    };
    expect_right<SortArgs>(spec, kRows, "", {from_cpp, from_c});
  }
}

TEST_F(GpuArguments, Activation) {
  for (const ActivationSpec &wanted :
       {ActivationSpec{.formula = Formula::ClampedSilu, .width = 40, .limit = 1.5, .alpha = 2, .beta = 3},
        ActivationSpec{.formula = Formula::Situ, .width = 40, .gate_cap = 1.5, .up_cap = 2}}) {
    // Prepared with the usual constants, and launched with others.
    const ActivationSpec spec = {.formula = wanted.formula, .width = wanted.width};
    const Activation activation(spec, 0);
    const auto c_activation = prepare(spec, moegen_activation_prepare, moegen_activation_destroy);

    const auto from_cpp = [&](const ActivationArgs &given) {
      activation.launch({given.rows, given.input, given.input_stride, given.output, 0, given.valid_rows, given.limit,
                         given.alpha, given.beta, given.gate_cap, given.up_cap},
                        stream().handle());
    };
    const auto from_c = [&](const ActivationArgs &given) {
      const auto [limit, alpha, beta, gate_cap, up_cap] = constants_of(wanted);
      const moegen_activation_args args = {.struct_size = sizeof(args),
                                           .rows = given.rows,
                                           .input = given.input,
                                           .input_stride = given.input_stride,
                                           .output = given.output,
                                           .valid_rows = given.valid_rows,
                                           .limit = &limit,
                                           .alpha = &alpha,
                                           .beta = &beta,
                                           .gate_cap = &gate_cap,
                                           .up_cap = &up_cap};
      EXPECT_EQ(moegen_activation_launch(c_activation.get(), &args, stream().handle()), MOEGEN_OK)
          << moegen_last_error();
      moegen_activation_args narrow = args;
      narrow.output_stride = 39;
      EXPECT_EQ(moegen_activation_launch(c_activation.get(), &narrow, stream().handle()), MOEGEN_INVALID_INPUT);
    };
    expect_right<ActivationArgs>(wanted, 20, "input", {from_cpp, from_c});
  }
}

TEST_F(GpuArguments, RouterWithGateAndSort) {
  const RouterSpec spec = {.experts = 24, .top_k = 3, .hidden_size = 512, .sort = Sort::Blocks};
  const Router router(spec, 0);
  const auto c_router = prepare(spec, moegen_router_prepare, moegen_router_destroy);
  EXPECT_EQ(router.gate_rows(), 64);
  EXPECT_EQ(moegen_router_gate_rows(c_router.get()), 64);
  EXPECT_EQ(Router(without_gate(spec), 0).gate_rows(), 0);

  const auto from_cpp = [&](const RouteArgs &given) { router.launch(given, stream().handle()); };
  const auto from_c = [&](const RouteArgs &given) {
    const moegen_route_args args = {.struct_size = sizeof(args),
                                    .rows = given.rows,
                                    .logits = given.logits,
                                    .row_stride = given.row_stride,
                                    .weights = given.weights,
                                    .ids = given.ids,
                                    .workspace = given.workspace,
                                    .workspace_bytes = given.workspace_bytes,
                                    .hidden = given.hidden,
                                    .hidden_stride = given.hidden_stride,
                                    .gate_weights = given.gate_weights,
                                    .gate_logits = given.gate_logits,
                                    .sort = to_c(given.sort)};
    EXPECT_EQ(moegen_router_launch(c_router.get(), &args, stream().handle()), MOEGEN_OK) << moegen_last_error();
  };
  expect_right<RouteArgs>(spec, 20, "hidden", {from_cpp, from_c});
  expect_right<RouteArgs>(spec, 65, "hidden", {from_cpp, from_c});
  // With logits in place of hidden states, at any row count.
  expect_right<RouteArgs>(without_gate(spec), 20, "", {from_cpp, from_c});
  expect_right<RouteArgs>(without_gate(spec), 65, "logits", {from_cpp, from_c});
}

TEST_F(GpuArguments, RaggedTotalGuardsAnActivation) {
  const SortSpec sort = {.experts = 16, .top_k = 2, .sort = Sort::Ragged, .sort_map = SortMap::Drop};
  const ActivationSpec spec = {.width = 32};
  const Sorter sorter(sort, 0);
  const Activation activation(spec, 0);
  Tensors inputs = sample_inputs(spec, 100, Sample::Ordinary, 0);
  const DeviceCall sorting(sort, gpu(), sample_inputs(sort, 50, Sample::Ordinary, 0));
  const DeviceCall call(spec, gpu(), inputs);
  const auto given = args_of<SortArgs>(sort, sorting);
  const cuda::Owned graph = stream().capture([&] {
    sorter.launch(given, stream().handle());
    activation.launch({.rows = 100,
                       .input = call.address("input"),
                       .output = call.address("output"),
                       .valid_rows = given.sort.routed_rows},
                      stream().handle());
  });
  stream().replay(graph);
  const Tensor &total = inputs["valid_rows"] = sorting.outputs().at("routed_rows");
  EXPECT_GT(total.integer(0), 0);
  EXPECT_LT(total.integer(0), 100);
  EXPECT_TRUE(routes_right(spec, inputs, call.outputs()));
}

} // namespace
} // namespace moegen::test
