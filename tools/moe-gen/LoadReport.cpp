#include "LoadReport.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "Command.h"
#include "Kinds/Router/Outputs.h"
#include "Support/Errors.h"

namespace moegen::tool {
namespace {

constexpr std::size_t kMostBars = 32;
constexpr int kLongestBar = 50;
constexpr std::int64_t kMostIds = 1 << 20;

using Counts = std::span<const std::int64_t>;

double mean(Counts counts) {
  return static_cast<double>(std::reduce(counts.begin(), counts.end())) / static_cast<double>(counts.size());
}

double max_over_mean(Counts counts) {
  return mean(counts) == 0 ? 0 : static_cast<double>(std::ranges::max(counts)) / mean(counts);
}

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
             std::ranges::max_element(counts) - counts.begin(), " has ", std::ranges::max(counts), ")\n");
}

} // namespace

LoadReport::LoadReport(const RouterSpec &spec, const Tensors &inputs, const Tensors &outputs,
                       std::optional<int> rank_count) {
  Tensors from_zero = inputs;
  from_zero.erase("record_load");
  from_zero["load"] = Tensor::zeros(DType::I32, {final_ids(spec, inputs)});
  const Tensor load = load_after(spec, from_zero, unpacked(outputs).at("ids"));
  for (std::int64_t id = 0; id < load.size(); ++id)
    experts.push_back(load.integer(id));
  if (!rank_count)
    return;
  if (*rank_count < 1 || load.size() % *rank_count != 0)
    refuse("--ep must divide the ", load.size(), " experts, and is ", *rank_count);
  ranks.resize(*rank_count);
  for (std::size_t id = 0; id < experts.size(); ++id)
    ranks[id / (experts.size() / ranks.size())] += experts[id];
}

std::string LoadReport::text() const {
  return histogram("expert", experts) + (ranks.empty() ? "" : '\n' + histogram("rank", ranks));
}

Json LoadReport::json() const {
  Json report = {{"experts", {{"load", experts}, {"max_over_mean", max_over_mean(experts)}}}};
  if (!ranks.empty())
    report["ranks"] = {{"load", ranks}, {"max_over_mean", max_over_mean(ranks)}};
  return report;
}

} // namespace moegen::tool
