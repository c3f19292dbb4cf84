#include "Distributions/Source.h"

#include <algorithm>

#include "Distributions/DistributionCsv.h"
#include "Distributions/DistributionJson.h"
#include "Distributions/NamedSources.h"
#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Support/Files.h"

namespace moegen {
namespace {

struct BinaryForm {
  std::string_view extension, magic, name;
  bool has_python_reader;
};

constexpr auto kBinaryForms = std::to_array<BinaryForm>({
    {".pt", "PK\3\4", "a torch file or another zip archive", true},
    {".npz", "PK\3\4", "a NumPy archive", true},
    {".npy", "\x93NUMPY", "a NumPy array", true},
    {".xlsx", "PK\3\4", "an Excel workbook", false},
    {".pkl", "\x80\4", "a pickle", false},
    {".parquet", "PAR1", "a Parquet table", false},
    {".gz", "\x1f\x8b", "compressed with gzip", false},
});

template <class Matches> void check_not_binary(std::string_view source, const Matches &matches) {
  const auto *form = std::ranges::find_if(kBinaryForms, matches);
  if (form != kBinaryForms.end())
    refuse(source, ": it is ", form->name, "; ", form->has_python_reader ? kConvertInPython : "save it as JSON or CSV");
}

bool is_json(std::string_view extension, std::string_view text) {
  if (extension == ".csv" || extension == ".tsv")
    return false;
  const std::string_view start = trim(text);
  return extension == ".json" || start.find_first_of("[{") == 0 || start.starts_with("//") || start.starts_with("/*");
}

} // namespace

Source Source::read(std::string_view source, int experts) {
  check_range("experts", experts, 1, kMostExperts);
  Source result(std::string(source), experts);
  if (auto named = named_distribution(source, experts)) {
    result.add(0, std::move(*named));
    result.finish(/*is_incidental=*/true);
    return result;
  }
  std::error_code failure;
  if (!std::filesystem::exists(source, failure) && !failure)
    refuse("distribution '", source, "' is not ", kNamedForms, ", and there is no such file");
  // By its name first, since such a file is often past the limit for text.
  const std::string extension = lower_case(std::filesystem::path(source).extension().string());
  check_not_binary(source, [&](const BinaryForm &form) { return form.extension == extension; });
  std::string bytes = read_file(source, kLongestTextFile);
  check_not_binary(source, [&](const BinaryForm &form) { return bytes.starts_with(form.magic); });
  blaming(source, [&] {
    const std::string text = as_utf8(std::move(bytes));
    (is_json(extension, text) ? read_json_source : read_csv_source)(text, result);
  });
  return result;
}

Source Source::of_json(std::string name, std::string_view text, int experts) {
  check_range("experts", experts, 1, kMostExperts);
  Source result(std::move(name), experts);
  blaming(result.name_, [&] { read_json_source(text, result); });
  return result;
}

void Source::add(int number, std::span<const double> counts) {
  if (std::ssize(counts) == experts_ && std::ranges::all_of(counts, [](double count) { return count == 0; }))
    entries_[number] = std::nullopt;
  else
    add(number, {SampleMode::Draw, normalized(counts, experts_)});
}

void Source::add(int number, LayerDistribution distribution) { entries_[number] = std::move(distribution); }

void Source::finish(bool is_incidental) {
  if (numbers().empty())
    refuse("every expert has 0; at least one must have more");
  serves_all_ = is_incidental && size() == 1;
}

std::vector<int> Source::numbers() const {
  std::vector<int> loaded;
  for (const auto &[number, distribution] : entries_)
    if (distribution)
      loaded.push_back(number);
  return loaded;
}

LayerDistribution Source::entry(int number) const {
  const auto found = serves_all_ ? entries_.begin() : entries_.find(number);
  if (found == entries_.end())
    refuse(name_, ": it has no layer ", number, "; its layers go from ", entries_.begin()->first, " to ",
           last_number());
  const std::optional<LayerDistribution> &distribution = found->second;
  if (!distribution)
    refuse(name_, ": every expert of its layer ", number, " has 0, which only a dense layer may have; for the model's ",
           "own routing, write \"real\" in a JSON file");
  return *distribution;
}

bool Source::has_only_routed_layers(const ModelLayers &model) const {
  return has_every_number() && std::ssize(model.routed) == size() && size() != model.count;
}

void Source::check_fits(const ModelLayers &model) const {
  if (!model.count && model.routed.empty())
    return;
  const int needed = model.routed.empty() ? model.count.value_or(0) : model.routed.back() + 1;
  const int count = model.count.value_or(needed);
  if (!has_every_number() && last_number() >= count)
    refuse(name_, ": it has a layer ", last_number(), ", and the model's last is ", count - 1,
           "; number the layers from 0, as the model does");
  if (has_every_number() && (size() < needed || size() > model.count.value_or(size())))
    refuse(name_, ": it has ", counted(size(), "distribution"), " for ", counted(count, "layer"),
           "; give one for each layer, ",
           model.routed.empty() || std::ssize(model.routed) == count
               ? ""
               : cat("or for each of the ", model.routed.size(), " that have a router, "),
           "or one for all");
}

LayerDistribution Source::of_layer(int layer, const ModelLayers &model) const {
  if (serves_all_)
    return entry(layer);
  const auto place = std::ranges::lower_bound(model.routed, layer);
  const bool is_routed = place != model.routed.end() && *place == layer;
  if (has_only_routed_layers(model))
    return is_routed ? entry(static_cast<int>(place - model.routed.begin()))
                     : even_distribution(SampleMode::TopK, experts_);
  check_fits(model);
  const auto found = entries_.find(layer);
  const bool has_load = found != entries_.end() && found->second.has_value();
  return is_routed || has_load ? entry(layer) : even_distribution(SampleMode::TopK, experts_);
}

std::vector<LayerDistribution> Source::of_layers(int count, const std::vector<int> &routed) const {
  check_range("layers", count, 1, kMostLayers);
  for (std::size_t i = 0; i < routed.size(); ++i)
    check_range("each routed layer, in rising order,", routed[i], i == 0 ? 0 : routed[i - 1] + 1, count - 1);
  const ModelLayers model = {count, routed};
  std::vector<LayerDistribution> layers;
  layers.reserve(count);
  for (int layer = 0; layer < count; ++layer)
    layers.push_back(of_layer(layer, model));
  return layers;
}

} // namespace moegen
