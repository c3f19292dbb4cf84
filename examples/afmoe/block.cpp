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
  // A batched GEMM in a graph has a fixed shape, so every expert gets the same room.
  spec.sort = moegen::Sort::Masked;
  spec.sort_experts = placement.copies();
  spec.sort_map = moegen::SortMap::Drop;
  spec.sort_local_experts = placement.local_experts();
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
                  .sort = {.counts = counts_.get()},
                  .sort_extras = {.positions = positions_.get(), .capacity = kMaxRows}},
                 stream_.get());

  // The room that an expert does not fill holds anything. The GEMMs keep rows apart, and the other kernels skip those.
  const auto sorted_rows = static_cast<std::int64_t>(sorted_rows_);
  dispatch_.launch({.rows = kMaxRows,
                    .hidden = tokens_.get(),
                    .positions = positions_.get(),
                    .sorted_rows = sorted_rows,
                    .counts = counts_.get(),
                    .dispatched = dispatched_.get()},
                   stream_.get());
  gemm_.launch(gate_up_.get(), dispatched_.get(), experts_.get(), 2 * model_.width, model_.hidden);
  activation_.launch(
      {.rows = sorted_rows, .input = gate_up_.get(), .output = activated_.get(), .counts = counts_.get()},
      stream_.get());
  gemm_.launch(down_.get(), activated_.get(), experts_.get() + 2 * model_.matrix_size(), model_.hidden, model_.width);
  combine_.launch({.rows = kMaxRows,
                   .expert_outputs = down_.get(),
                   .sorted_rows = sorted_rows,
                   .positions = positions_.get(),
                   .weights = weights_.get(),
                   .combined = output_.get()},
                  stream_.get());
}

Block::Block(const Model &model, const Placement &placement)
    : model_(model), placement_(placement), router_(router_spec(model, placement), /*device=*/0),
      dispatch_({.hidden_size = model.hidden,
                 .top_k = columns_,
                 .padding = moegen::Padding::Masked,
                 .experts = local_experts_,
                 .zero_padding = moegen::ZeroPadding::None},
                /*device=*/0),
      activation_({.formula = moegen::Formula::SiluAndMul,
                   .width = model.width,
                   .padding = moegen::Padding::Masked,
                   .experts = local_experts_},
                  /*device=*/0),
      combine_({.hidden_size = model.hidden, .top_k = columns_, .hidden_dtype = moegen::DType::F32}, /*device=*/0),
      stream_(create_stream()) {
  // cuBLAS loads its kernels on first use, which is best kept out of a capture.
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
