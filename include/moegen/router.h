#ifndef MOEGEN_ROUTER_H
#define MOEGEN_ROUTER_H

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "moegen/spec.h"

namespace moegen {

// Integers on the device that are read in place, whichever width they have.
struct Indices {
  const void *data = nullptr;
  std::int64_t element_bytes = 0;

  Indices() = default;
  // NOLINTBEGIN(google-explicit-constructor): a pointer of either width can be assigned.
  Indices(const std::int32_t *values) : data(values), element_bytes(sizeof(*values)) {}
  Indices(const std::int64_t *values) : data(values), element_bytes(sizeof(*values)) {}
  // NOLINTEND(google-explicit-constructor)
};

// Pointers are device memory. Those that the spec does not use are ignored. New fields are added at the end.
struct RouteArgs {
  std::int64_t rows = 0;
  const void *logits = nullptr;              // [rows, experts]
  std::int64_t row_stride = 0;               // of logits, in elements; 0 means `experts`
  void *weights = nullptr;                   // out: [rows, top_k]
  void *ids = nullptr;                       // out: [rows, top_k]
  std::optional<float> scale = std::nullopt; // default: the spec's
  void *workspace = nullptr;                 // at least Router::workspace_bytes()
  std::size_t workspace_bytes = 0;
  const float *bias = nullptr;              // [experts]
  const float *bias_vl = nullptr;           // [experts]
  Indices token_ids = {};                   // [rows]
  std::int64_t image_token_lo = 0;          // 0 means that there are no image rows
  const std::int32_t *valid_rows = nullptr; // [1]
  const std::uint8_t *is_padding = nullptr; // [rows]
};

struct PrepareOptions {
  std::optional<std::string> schedule = std::nullopt; // one schedule for every row count
};

class RouterPlan;

// A router that is ready to launch. Copies share it, and any number of threads may use it at once.
class MOEGEN_EXPORT Router {
public:
  // Compiles and loads all that any row count needs, in the primary context of CUDA device `device`.
  Router(const RouterSpec &spec, int device, const PrepareOptions &options = {});

  [[nodiscard]] const RouterSpec &spec() const;
  // Enough for any launch of up to `max_rows` rows.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_rows) const;
  // Never compiles, loads, allocates or synchronises. `stream` is a cudaStream_t or CUstream.
  void launch(const RouteArgs &args, void *stream) const;

private:
  std::shared_ptr<const RouterPlan> plan_;
};

} // namespace moegen

#endif
