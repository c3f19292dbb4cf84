#include "block.h"

namespace afmoe {
namespace {

// The config gives the scores, the bias, the renormalisation and the scale. The rest is the engine's choice.
moegen::RouterSpec router_spec(const Model &model, const Placement &placement) {
  moegen::RouterSpec spec = model.routing;
  spec.hidden_size = model.hidden;
  spec.gate_dtype = moegen::DType::F32;
  spec.constant_tables = true;
  spec.guard = moegen::Guard::Count;
  spec.remap = moegen::Remap::Replicas;
  spec.count_load = true;
  // Shared experts become extra columns of weight 1, and then go through the same sort and GEMMs as the rest.
  if (model.shared > 0) {
    spec.shared_experts = model.shared;
    spec.shared_id = placement.routed_copies;
  }
  spec.sort = moegen::Sort::Ragged;
  spec.sort_experts = placement.copies();
  spec.sort_map = moegen::SortMap::Drop;
  return spec;
}

// A blocking stream, so that the copies on the default stream are in order with the graph.
Owned<cudaStream_t> create_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  return {stream, cudaStreamDestroy};
}

} // namespace

// The whole block. The host never learns a row count, so nothing here waits for the device.
void Block::enqueue() const {
  // The gate, the router and the sort.
  router_.launch({.rows = kMaxRows,
                  .weights = weights_.get(),
                  .ids = ids_.get(),
                  .workspace = workspace_.get(),
                  .workspace_bytes = workspace_.size(),
                  .bias = bias_.get(),
                  .valid_rows = valid_rows_.get(),
                  .expert_map = expert_map_.get(),
                  .replica_map = replica_map_.get(),
                  .replica_width = kReplicaWidth,
                  .replica_count = replica_count_.get(),
                  .load = load_.get(),
                  .load_size = placement_.routed_copies,
                  .hidden = tokens_.get(),
                  .gate_weights = gate_.get(),
                  .sort = {.counts = counts_.get(),
                           .offsets = offsets_.get(),
                           .gather = gather_.get(),
                           .scatter = scatter_.get(),
                           .sorted_weights = sorted_weights_.get(),
                           .routed_rows = routed_rows_.get()}},
                 stream_.get());

  glue_.pad(padded_tokens_.get(), tokens_.get(), gather_.get(), model_.hidden);
  gemm_.launch(padded_gate_up_.get(), padded_tokens_.get(), experts_.get(), 2 * model_.width, model_.hidden);
  glue_.unpad(gate_up_.get(), padded_gate_up_.get(), 2 * model_.width);

  // The buffer has room for every slot, but only those that were routed to this rank are touched.
  activation_.launch({.rows = static_cast<std::int64_t>(slots_),
                      .input = gate_up_.get(),
                      .output = activated_.get(),
                      .valid_rows = routed_rows_.get()},
                     stream_.get());

  const Bf16 *down = experts_.get() + 2 * model_.matrix_size();
  glue_.pad(padded_activated_.get(), activated_.get(), /*gather=*/nullptr, model_.width);
  gemm_.launch(padded_down_.get(), padded_activated_.get(), down, model_.hidden, model_.width);
  glue_.combine(output_.get(), padded_down_.get(), gather_.get(), sorted_weights_.get(), model_.hidden);
}

Block::Block(const Model &model, const Placement &placement)
    : model_(model), placement_(placement), router_(router_spec(model, placement), /*device=*/0),
      activation_({.formula = moegen::Formula::SiluAndMul, .width = model.width}, /*device=*/0),
      stream_(create_stream()) {
  // cuBLAS and the glue load their kernels on first use, which is best kept out of a capture.
  valid_rows_.write({0});
  enqueue();
  check(cudaStreamSynchronize(stream_.get()));

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeGlobal));
  enqueue();
  check(cudaStreamEndCapture(stream_.get(), &graph));
  check(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  graph_.reset(executable, cudaGraphExecDestroy);
  check(cudaGraphDestroy(graph));
}

void Block::become_rank(int rank) {
  std::vector<std::int32_t> map(copies_, -1);
  for (int copy = rank; copy < placement_.copies(); copy += kRanks) {
    map[copy] = copy / kRanks;
    check(cudaMemcpy(experts_.get() + map[copy] * model_.expert_size(),
                     pool_.get() + Model::expert_start(placement_.expert_of[copy]), model_.expert_size() * sizeof(Bf16),
                     cudaMemcpyDeviceToDevice));
  }
  expert_map_.write(map);
}

RankResult Block::run(const std::vector<Bf16> &tokens) {
  tokens_.fill_bytes(0xff); // NaN in the padding rows
  tokens_.write(tokens);
  valid_rows_.write({static_cast<std::int32_t>(tokens.size() / hidden_)});
  load_.fill_bytes(0);
  check(cudaGraphLaunch(graph_.get(), stream_.get()));
  check(cudaStreamSynchronize(stream_.get()));
  return {.output = output_.read(), .load = load_.read()};
}

} // namespace afmoe
