// One rank's share of the MoE block on the GPU, as one CUDA graph that serves every rank and row count.
#ifndef MOEGEN_EXAMPLES_AFMOE_BLOCK_H
#define MOEGEN_EXAMPLES_AFMOE_BLOCK_H

#include <cstdint>
#include <vector>

#include "device.h"
#include "gemm.h"
#include "model.h"
#include "moegen/moegen.h"
#include "placement.h"

namespace afmoe {

// No token picks an expert twice, so this is also the most rows that an expert gets.
constexpr int kMaxRows = 64;

struct RankResult {
  std::vector<float> output;      // [kMaxRows, hidden]
  std::vector<std::int32_t> load; // [routed_copies], since every rank routes every token
};

class Block {
public:
  // Prepares the kernels and captures the graph. Both arguments must outlive the block.
  Block(const Model &model, const Placement &placement);

  // Puts that rank's weights and expert map where the graph reads them.
  void become_rank(int rank);
  // Replays the graph on up to kMaxRows tokens.
  RankResult run(const std::vector<Bf16> &tokens);

private:
  void enqueue() const;

  const Model &model_;
  const Placement &placement_;
  std::size_t hidden_ = model_.hidden;
  std::size_t width_ = model_.width;
  std::size_t copies_ = placement_.copies();
  int local_experts_ = placement_.local_experts();
  int columns_ = model_.routing.top_k + model_.shared;
  std::size_t slots_ = std::size_t{kMaxRows} * columns_;
  std::size_t sorted_rows_ = std::size_t{kMaxRows} * local_experts_;

  moegen::Router router_;
  moegen::Dispatch dispatch_;
  moegen::Activation activation_;
  moegen::Combine combine_;

  // The model, and this rank's part of it.
  DeviceArray<float> gate_{model_.gate}, bias_{model_.bias};
  DeviceArray<Bf16> pool_{model_.pool};
  DeviceArray<std::int32_t> replica_map_{placement_.replica_map}, replica_count_{placement_.replica_count};
  DeviceArray<std::int32_t> expert_map_{copies_};
  DeviceArray<Bf16> experts_ = DeviceArray<Bf16>(local_experts_ * model_.expert_size());

  // A step's inputs and outputs.
  DeviceArray<Bf16> tokens_{kMaxRows * hidden_};
  DeviceArray<std::int32_t> valid_rows_{1};
  DeviceArray<float> output_{kMaxRows * hidden_};
  DeviceArray<std::int32_t> load_{copies_ - model_.shared};

  // What the router writes.
  DeviceArray<std::byte> workspace_{router_.workspace_bytes(kMaxRows)};
  DeviceArray<float> weights_{slots_};
  DeviceArray<std::int32_t> ids_{slots_}, positions_{slots_};
  DeviceArray<std::int32_t> counts_{static_cast<std::size_t>(local_experts_)};

  // The rows on their way through the experts, kMaxRows for each.
  DeviceArray<Bf16> dispatched_{sorted_rows_ * hidden_};
  DeviceArray<Bf16> gate_up_{sorted_rows_ * 2 * width_}, activated_{sorted_rows_ * width_};
  DeviceArray<float> down_{sorted_rows_ * hidden_};

  Owned<cudaStream_t> stream_;
  ExpertGemm gemm_{local_experts_, kMaxRows, model_.expert_size(), stream_.get()};
  Owned<cudaGraphExec_t> graph_;
};

} // namespace afmoe

#endif
