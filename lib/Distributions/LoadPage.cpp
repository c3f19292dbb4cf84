#include "Distributions/LoadPage.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "Support/Embedded.h"
#include "Support/Figures.h"
#include "Support/Page.h"
#include "Support/Text.h"
#include <llvm/Support/JSON.h>

namespace moegen {

EmbeddedFiles embedded_load_page();

namespace {

using Load = std::vector<double>;
using Member = Load LayerLoad::*;

// Half a doubling each, from an eighth of the mean to eight times it. load.html has their colours.
constexpr int kLevels = 13;
constexpr std::size_t kMostTicks = 8;

double mean(std::span<const double> load) {
  return std::accumulate(load.begin(), load.end(), 0.0) / static_cast<double>(load.size());
}

std::string label_of(const LayerLoad &layer) { return layer.layer ? cat(*layer.layer) : "any"; }

// Where some of `count` places start, or have their middles, as percentages of the axis.
template <class Label> llvm::json::Array ticks(std::size_t count, double within, const Label &label) {
  llvm::json::Array all;
  for (std::size_t at = 0; at < count; at += (count + kMostTicks - 1) / kMostTicks)
    all.push_back(
        llvm::json::Object{{"at", decimals(100 * (static_cast<double>(at) + within) / static_cast<double>(count), 2)},
                           {"label", label(at)}});
  return all;
}

llvm::json::Array column_ticks(std::size_t count) {
  return ticks(count, 0.5, [](std::size_t at) { return cat(at); });
}

// A path for each colour is a tenth of the size of a rectangle for each cell.
llvm::json::Object map_of(const char *title, const char *axis, std::span<const LayerLoad> layers, Member member) {
  std::array<std::string, kLevels> paths;
  std::size_t columns = 0;
  for (std::size_t row = 0; row < layers.size(); ++row) {
    const Load &load = layers[row].*member;
    columns = std::max(columns, load.size());
    const double usual = mean(load);
    for (std::size_t column = 0; column < load.size(); ++column) {
      const double doublings = load[column] > 0 ? std::clamp(std::log2(load[column] / usual), -3.0, 3.0) : -3;
      paths.at(std::lround(2 * doublings) + kLevels / 2) +=
          'M' + std::to_string(column) + ' ' + std::to_string(row) + ".5h1";
    }
  }
  llvm::json::Array levels;
  for (int level = 0; level < kLevels; ++level)
    levels.push_back(llvm::json::Object{{"level", cat(level)}, {"path", paths.at(level)}});
  return llvm::json::Object{
      {"name", title},
      {"axis", axis},
      {"columns", cat(columns)},
      {"rows", cat(layers.size())},
      {"height", cat(std::clamp<std::size_t>(24 * layers.size(), 24, std::max<std::size_t>(240, 4 * layers.size())))},
      {"levels", std::move(levels)},
      {"across", column_ticks(columns)},
      {"down", ticks(layers.size(), 0.5, [&](std::size_t row) { return label_of(layers[row]); })}};
}

// As multiples of the mean, upside down.
std::string steps_of(const Load &load) {
  std::string path;
  const double usual = mean(load);
  for (std::size_t column = 0; column < load.size(); ++column)
    path += cat(column == 0 ? "M0 " : "V", decimals(usual > 0 ? -load[column] / usual : 0, 2), 'H', column + 1);
  return path;
}

llvm::json::Object profile_of(const LayerLoad &layer) {
  const double highest = std::max({max_over_mean(layer.asked), max_over_mean(layer.got), 1.0});
  const double step = std::exp2(std::ceil(std::log2(highest / 6)));
  const auto count = static_cast<std::size_t>(highest / step) + 1;
  const double top = step * static_cast<double>(count);
  return llvm::json::Object{
      {"layer", layer.layer ? cat("Layer ", *layer.layer) : "Each expert"},
      {"columns", cat(layer.got.size())},
      {"top", decimals(top, 2)},
      {"asked", steps_of(layer.asked)},
      {"got", steps_of(layer.got)},
      {"across", column_ticks(layer.got.size())},
      {"down", ticks(count, 0, [&](std::size_t at) { return cat(top - step * static_cast<double>(at), "×"); })}};
}

llvm::json::Object row_of(const LayerLoad &layer) {
  llvm::json::Array ranks;
  for (const double load : layer.ranks)
    ranks.push_back(decimals(load > 0 ? load / mean(layer.ranks) : 0, 2));
  return llvm::json::Object{{"layer", label_of(layer)},
                            {"asked", layer.asked.empty() ? "none" : decimals(max_over_mean(layer.asked), 2)},
                            {"got", decimals(max_over_mean(layer.got), 2)},
                            {"ranks", std::move(ranks)}};
}

} // namespace

double max_over_mean(std::span<const double> load) {
  return load.empty() || mean(load) == 0 ? 0 : std::ranges::max(load) / mean(load);
}

std::string load_page(const std::string &title, const std::vector<std::string> &notes,
                      std::span<const LayerLoad> layers) {
  llvm::json::Array maps;
  const auto asked = std::ranges::count_if(layers, [](const LayerLoad &layer) { return !layer.asked.empty(); });
  if (asked > 0)
    maps.push_back(map_of("Asked for", "expert", layers, &LayerLoad::asked));
  maps.push_back(map_of("Got", "expert", layers, &LayerLoad::got));
  llvm::json::Array ranks;
  for (std::size_t rank = 0; rank < layers.front().ranks.size(); ++rank)
    ranks.push_back(cat(rank));
  if (!ranks.empty())
    maps.push_back(map_of("Got, by rank", "rank", layers, &LayerLoad::ranks));
  llvm::json::Array rows;
  for (const LayerLoad &layer : layers)
    rows.push_back(row_of(layer));
  const auto skew = [](const LayerLoad &layer) {
    return std::max(max_over_mean(layer.asked), max_over_mean(layer.got));
  };
  return fill_page(embedded_load_page().front().text,
                   llvm::json::Object{{"title", llvm::json::fixUTF8(title)},
                                      {"notes", llvm::json::Array(notes)},
                                      {"several", layers.size() > 1},
                                      {"profile", profile_of(*std::ranges::max_element(layers, {}, skew))},
                                      {"maps", std::move(maps)},
                                      {"has_real", asked > 0 && asked < std::ssize(layers)},
                                      {"has_ranks", !ranks.empty()},
                                      {"rank_names", std::move(ranks)},
                                      {"layers", std::move(rows)}});
}

} // namespace moegen
