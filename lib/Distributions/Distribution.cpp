#include "Distributions/Distribution.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "Distributions/DistributionCsv.h"
#include "Kernel/FieldChecks.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Support/Json.h"

namespace moegen {
namespace {

constexpr int kFileVersion = 1;
constexpr std::string_view kNamedForms = "real, uniform, balanced, zipf:S or hot:N:SHARE";

using Distributions = std::vector<LayerDistribution>;

std::vector<double> zipf_weights(const std::vector<std::string> &words, int experts) {
  if (words.size() != 2)
    refuse("write it as zipf:S, such as zipf:1.2");
  const double exponent = as_number(words[1], "S");
  if (exponent < 0)
    refuse("S must be 0 or more, not ", exponent);
  std::vector<double> weights(experts);
  for (int expert = 0; expert < experts; ++expert)
    weights[expert] = std::pow(expert + 1, -exponent);
  return weights;
}

std::vector<double> hot_weights(const std::vector<std::string> &words, int experts) {
  if (words.size() != 3)
    refuse("write it as hot:N:SHARE, such as hot:4:80%");
  const int hot = as_int(words[1], "N");
  if (hot < 1 || hot >= experts)
    refuse("N must be at least 1 and fewer than the ", experts, " experts, not ", hot);
  const std::string &given = words[2];
  const double share =
      given.ends_with('%') ? as_number(given.substr(0, given.size() - 1), "SHARE") / 100 : as_number(given, "SHARE");
  if (share < 0 || share > 1)
    refuse("SHARE must be from 0 to 1, or from 0% to 100%, not ", quote(given));
  std::vector<double> weights(experts, (1 - share) / (experts - hot));
  std::fill_n(weights.begin(), hot, share / hot);
  return weights;
}

std::optional<LayerDistribution> named_distribution(std::string_view source, int experts) {
  const std::string name = lower_case(trim(source));
  const auto even = [&](SampleMode mode) {
    return LayerDistribution{mode, normalized(std::vector<double>(experts, 1), experts)};
  };
  if (name == "real")
    return even(SampleMode::TopK);
  if (name == "uniform")
    return even(SampleMode::Draw);
  if (name == "balanced")
    return even(SampleMode::RoundRobin);
  const std::vector<std::string> words = split(name, ':');
  if (words[0] != "zipf" && words[0] != "hot")
    return std::nullopt;
  return blaming(cat("distribution ", quote(source)), [&] {
    const auto weights = words[0] == "zipf" ? zipf_weights(words, experts) : hot_weights(words, experts);
    return LayerDistribution{SampleMode::Draw, normalized(weights, experts)};
  });
}

LayerDistribution json_layer(const Json &layer, int experts) {
  if (layer.is_string())
    if (const auto named = named_distribution(layer.get<std::string>(), experts))
      return *named;
  if (!layer.is_array())
    refuse("a distribution must be a list of numbers, or ", kNamedForms, ", not ", quote(layer.dump()));
  std::vector<double> weights;
  for (const Json &value : layer)
    weights.push_back(as_number(value, cat("expert ", weights.size())));
  return {SampleMode::Draw, normalized(weights, experts)};
}

Distributions json_layers(const Json &layers, int experts) {
  check_layer_count(std::ssize(layers));
  Distributions distributions;
  for (const Json &layer : layers)
    distributions.push_back(blaming(cat("layer ", distributions.size()), [&] { return json_layer(layer, experts); }));
  if (distributions.empty())
    refuse("layers is empty");
  return distributions;
}

// A string that is no source's name may be a number in quotation marks.
bool lists_layers(const Json &json, int experts) {
  const auto is_list = [](const Json &item) { return item.is_array(); };
  const auto is_name = [&](const Json &item) {
    return item.is_string() && named_distribution(item.get<std::string>(), experts).has_value();
  };
  return is_list(json) && (std::ranges::any_of(json, is_list) || std::ranges::any_of(json, is_name));
}

Distributions json_distributions(const Json &json, int experts) {
  if (!json.is_object())
    return lists_layers(json, experts) ? json_layers(json, experts) : Distributions{json_layer(json, experts)};
  if (json.contains("version"))
    check_version(json["version"], kFileVersion);
  for (const auto &[field, value] : json.items())
    if (field != "version" && field != "layers")
      refuse("unknown field ", quote(field), "; the fields are version and layers");
  return json_layers(as_list(member(json, "layers"), "layers"), experts);
}

bool is_json(const std::filesystem::path &path, std::string_view text) {
  const std::string extension = lower_case(path.extension().string());
  if (extension == ".csv" || extension == ".tsv")
    return false;
  const std::string_view start = trim(text);
  return extension == ".json" || start.find_first_of("[{") == 0 || start.starts_with("//") || start.starts_with("/*");
}

} // namespace

bool is_source_name(std::string_view name) {
  return name == "real" || name == "uniform" || name == "balanced" || name.starts_with("zipf:") ||
         name.starts_with("hot:");
}

std::vector<LayerDistribution> read_distributions(std::string_view source, int experts) {
  if (experts < 1)
    refuse("experts must be at least 1, not ", experts);
  if (const auto named = named_distribution(source, experts))
    return {*named};
  std::error_code failure;
  if (!std::filesystem::exists(source, failure) && !failure)
    refuse("distribution '", source, "' is not ", kNamedForms, ", and there is no such file");
  const std::string text = read_text_file(source);
  return blaming(source, [&] {
    return is_json(source, text) ? json_distributions(parse_json(text), experts) : csv_distributions(text, experts);
  });
}

std::vector<LayerDistribution> read_distributions(std::string_view source, int experts, int layers) {
  if (layers < 1)
    refuse("layers must be at least 1, not ", layers);
  Distributions distributions = read_distributions(source, experts);
  if (distributions.size() == 1)
    return Distributions(layers, distributions.front());
  if (std::ssize(distributions) != layers)
    refuse(source, ": it has ", distributions.size(), " distributions for ", layers, layers == 1 ? " layer" : " layers",
           "; give one for each layer, or one for all");
  return distributions;
}

std::vector<float> normalized(std::span<const double> weights, int experts) {
  if (std::ssize(weights) != experts)
    refuse(weights.size(), weights.size() == 1 ? " value" : " values", " for ", experts, " experts");
  double largest = 0;
  for (int expert = 0; expert < experts; ++expert) {
    if (!std::isfinite(weights[expert]) || weights[expert] < 0)
      refuse("expert ", expert, " must be a finite number, 0 or more, not ", weights[expert]);
    largest = std::max(largest, weights[expert]);
  }
  if (largest == 0)
    refuse("every expert has 0; at least one must have more");
  // In units of the largest, the sum cannot overflow.
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0,
                                       [&](double sum, double weight) { return sum + weight / largest; });
  std::vector<float> probabilities;
  probabilities.reserve(experts);
  for (const double weight : weights)
    probabilities.push_back(static_cast<float>(weight / largest / total));
  return probabilities;
}

} // namespace moegen
