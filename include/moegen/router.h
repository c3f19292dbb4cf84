#ifndef MOEGEN_ROUTER_H
#define MOEGEN_ROUTER_H

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "moegen/launch.h"
#include "moegen/sort.h"
#include "moegen/spec.h"

namespace moegen {

// Pointers are device memory. Those that the spec does not use are ignored. New fields are added at the end.
struct RouteArgs {
  std::int64_t rows = 0;
  const void *logits = nullptr;              // [rows, experts], unless the spec widens them
  std::int64_t row_stride = 0;               // of logits, in elements; 0 means their width
  void *weights = nullptr;                   // out: [rows, top_k + shared_experts]
  void *ids = nullptr;                       // out: [rows, top_k + shared_experts]
  std::optional<float> scale = std::nullopt; // default: the spec's
  void *workspace = nullptr;                 // at least Router::workspace_bytes()
  std::size_t workspace_bytes = 0;
  const float *bias = nullptr;              // [experts]
  const float *bias_vl = nullptr;           // [experts]
  Indices token_ids = {};                   // [rows]
  std::int64_t image_token_lo = 0;          // 0 means that there are no image rows
  const std::int32_t *valid_rows = nullptr; // [1]
  const std::uint8_t *is_padding = nullptr; // [rows]
  const std::uint8_t *image_mask = nullptr; // [rows]
  const float *logit_bias = nullptr;        // [experts]
  const float *expert_scale = nullptr;      // [experts]
  Indices table = {};                       // [table_rows, top_k]
  std::int64_t table_rows = 0;
  Indices given_ids = {};                    // [rows, top_k]
  const float *distribution = nullptr;       // [experts]
  const std::int64_t *seed = nullptr;        // [2]: the seed and the offset
  const std::int32_t *sample_mode = nullptr; // [1]; null means 1, to draw
  Indices expert_map = {};                   // [experts]; for a sort_map, [sort_experts]
  Indices replica_map = {};                  // [experts, replica_width]
  std::int64_t replica_width = 0;
  Indices replica_count = {};                        // [experts]
  std::int32_t *load = nullptr;                      // added to: [load_size]
  std::int64_t load_size = 0;                        // needed with a remap; without one it is `experts`
  const std::uint8_t *record_load = nullptr;         // [1]; null means true
  std::optional<float> shared_weight = std::nullopt; // default: the spec's
  std::int32_t *packed = nullptr;                    // out: [rows, top_k + shared_experts]
  void *logical_ids = nullptr;                       // out: [rows, top_k]
  void *dense_weights = nullptr;                     // out: [rows, experts]
  void *dense_logits = nullptr;                      // out: [rows, experts]

  const void *hidden = nullptr;       // [rows, hidden_size], in place of `logits`
  std::int64_t hidden_stride = 0;     // in elements; 0 means `hidden_size`
  const void *gate_weights = nullptr; // [the logits' width, hidden_size]
  void *gate_logits = nullptr;        // out, or null: as `logits`
  SortOutputs sort = {};

  std::int64_t distribution_size = 0; // a launch refuses any but `experts`; 0 skips that check
  SortExtras sort_extras = {};

  const float *gate_bias = nullptr;                 // [the logits' width]
  const void *residual = nullptr;                   // [rows, hidden_size]
  const void *norm_weights = nullptr;               // [hidden_size]
  void *normed = nullptr;                           // out: [rows, hidden_size]
  void *new_residual = nullptr;                     // out: [rows, hidden_size]
  std::optional<float> norm_epsilon = std::nullopt; // default: the spec's

  const std::int32_t *deck = nullptr;      // [deck rows, top_k]
  std::int64_t deck_experts = 0;           // that the deck is for; a launch refuses any but `experts` or 0
  std::int64_t deck_top_k = 0;             // likewise
  const std::int64_t *deck_turn = nullptr; // [1]; while it is negative, nothing is dealt
  std::int64_t *next_turn = nullptr;       // added to: [1]
  std::int64_t *logical_load = nullptr;    // added to: [experts]

  const void *replay_ids = nullptr;          // [rows, top_k], of replay_dtype
  std::int64_t replay_stride = 0;            // in elements; 0 means `top_k`
  const std::uint8_t *replay_mask = nullptr; // [rows]; null means that every row is replayed

  Indices row_class = {};                    // [rows]; `bias` is then [row_classes, experts]
  const float *device_logit_scale = nullptr; // [1]
  const float *device_scale = nullptr;       // [1]
  std::int64_t sequence_rows = 0;            // with drop_per_sequence
};

// A router that is ready to launch. Copies share it, and any number of threads may use it at once.
class MOEGEN_EXPORT Router {
public:
  // Compiles and loads all that any row count needs, in the primary context of CUDA device `device`.
  Router(const RouterSpec &spec, int device, const PrepareOptions &options = {});

  [[nodiscard]] const RouterSpec &spec() const;
  // Given both, launches of up to this many rows read `hidden`, and larger ones `logits`. It is 0 without a gate.
  [[nodiscard]] std::int64_t gate_rows() const;

  // Enough for any launch of up to `max_rows` rows.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_rows) const;
  // Never compiles, loads, allocates or synchronises. `stream` is a cudaStream_t or CUstream.
  void launch(const RouteArgs &args, void *stream) const;

private:
  std::shared_ptr<const Prepared> prepared_;
};

} // namespace moegen

#endif
