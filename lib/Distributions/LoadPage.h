// The page of `moe-gen run --report`.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace moegen {

struct LayerLoad {
  std::optional<int> layer;
  std::vector<double> asked; // each expert's share; empty if the routing is the model's own, or is remapped
  std::vector<double> got;   // routed columns for each final id
  std::vector<double> ranks; // the same for equal runs of them; empty if not asked for
};

// 0 if there is no load.
double max_over_mean(std::span<const double> load);

// One file, with no script and nothing to fetch. `notes` are plain text.
std::string load_page(const std::string &title, const std::vector<std::string> &notes,
                      std::span<const LayerLoad> layers);

} // namespace moegen
