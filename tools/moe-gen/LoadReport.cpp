#include "LoadReport.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "Command.h"
#include "Kinds/Router/Outputs.h"
#include "Support/Errors.h"
#include "Support/Figures.h"

namespace moegen::tool {
namespace {

constexpr std::size_t kMostBars = 32;
constexpr int kLongestBar = 50;
constexpr std::int64_t kMostIds = 1 << 20;

using Counts = std::span<const double>;

double mean(Counts counts) { return std::reduce(counts.begin(), counts.end()) / static_cast<double>(counts.size()); }

std::int64_t final_ids(const RouterSpec &spec, const Tensors &inputs) {
  if (spec.remap == Remap::None)
    return spec.experts;
  const char *name = spec.remap == Remap::Static ? "expert_map" : "replica_map";
  std::int64_t count = inputs.contains("load") ? inputs.at("load").size() : 1;
  for (std::int64_t i = 0; i < inputs.at(name).size(); ++i)
    count = std::max(count, std::min(inputs.at(name).integer(i), kMostIds) + 1);
  if (count > kMostIds)
    refuse(name, " holds ids past ", kMostIds, ", too many to report the load of");
  return count;
}

// Neighbours share a bar, which shows their mean, where there are too many for one each.
std::string histogram(const std::string &what, Counts counts) {
  const std::size_t each = (counts.size() + kMostBars - 1) / kMostBars;
  std::vector<Counts> bars;
  for (std::size_t first = 0; first < counts.size(); first += each)
    bars.push_back(counts.subspan(first, std::min(each, counts.size() - first)));
  const double longest = std::max(mean(std::ranges::max(bars, {}, mean)), 1.0);

  std::vector<std::vector<std::string>> lines = {{what, each == 1 ? "load" : "mean load", ""}};
  for (const Counts bar : bars) {
    const std::size_t first = bar.data() - counts.data();
    lines.push_back({bar.size() == 1 ? cat(first) : cat(first, '-', first + bar.size() - 1),
                     decimals(mean(bar), each == 1 ? 0 : 1),
                     std::string(std::lround(kLongestBar * mean(bar) / longest), '#')});
  }
  return cat(table(lines), "max over mean: ", decimals(max_over_mean(counts), 3), " (", what, ' ',
             std::ranges::max_element(counts) - counts.begin(), " has ", decimals(std::ranges::max(counts), 0), ")\n");
}

Json json_of(Counts counts) {
  return {{"load", std::vector<std::int64_t>(counts.begin(), counts.end())}, {"max_over_mean", max_over_mean(counts)}};
}

Json json_of(const LayerLoad &load) {
  Json report = {{"experts", json_of(load.got)}};
  if (!load.ranks.empty())
    report["ranks"] = json_of(load.ranks);
  if (!load.asked.empty())
    report["asked"] = {{"max_over_mean", max_over_mean(load.asked)}};
  return report;
}

} // namespace

LayerLoad load_of(const RouterSpec &spec, const Tensors &inputs, const Tensors &outputs,
                  std::optional<int> rank_count) {
  Tensors from_zero = inputs;
  from_zero.erase("record_load");
  from_zero["load"] = Tensor::zeros(DType::I32, {final_ids(spec, inputs)});
  const Tensor counts = load_after(spec, from_zero, unpacked(outputs).at("ids"));
  LayerLoad load;
  for (std::int64_t id = 0; id < counts.size(); ++id)
    load.got.push_back(counts.number(id));
  if (!rank_count)
    return load;
  if (*rank_count < 1 || counts.size() % *rank_count != 0)
    refuse("--ep must divide the ", counts.size(), " experts, and is ", *rank_count);
  load.ranks.resize(*rank_count);
  for (std::size_t id = 0; id < load.got.size(); ++id)
    load.ranks[id / (load.got.size() / load.ranks.size())] += load.got[id];
  return load;
}

std::string load_text(std::span<const LayerLoad> layers) {
  const bool has_ranks = !layers.front().ranks.empty();
  if (layers.size() == 1)
    return histogram("expert", layers[0].got) + (has_ranks ? '\n' + histogram("rank", layers[0].ranks) : "");
  const auto skew = [](Counts counts) { return counts.empty() ? "" : decimals(max_over_mean(counts), 3); };
  std::vector<std::vector<std::string>> lines = {{"layer", "asked", "got", has_ranks ? "ranks" : ""}};
  for (const LayerLoad &load : layers)
    lines.push_back({cat(load.layer.value_or(0)), skew(load.asked), skew(load.got), skew(load.ranks)});
  return "max over mean:\n" + table(lines);
}

Json load_json(std::span<const LayerLoad> layers) {
  if (layers.size() == 1)
    return json_of(layers[0]);
  Json all = Json::array();
  for (const LayerLoad &load : layers) {
    all.push_back({{"layer", load.layer.value_or(0)}});
    all.back().update(json_of(load));
  }
  return {{"layers", all}};
}

} // namespace moegen::tool
