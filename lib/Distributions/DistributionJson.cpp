#include "Distributions/DistributionJson.h"

#include <algorithm>
#include <cmath>

#include "Distributions/NamedSources.h"
#include "Kernel/FieldChecks.h"
#include "Support/Figures.h"
#include "Support/Json.h"

namespace moegen {
namespace {

constexpr int kFileVersion = 1;

std::vector<double> counts_in(const Json &layer) {
  if (!layer.is_array())
    refuse("a distribution must be a list of numbers, or ", kNamedForms, ", not ", quote(layer.dump()));
  std::vector<double> counts;
  counts.reserve(layer.size());
  for (const Json &value : layer) // a dump has millions, which need no name unless one is wrong
    counts.push_back(value.is_number() ? value.get<double>() : as_number(value, cat("expert ", counts.size())));
  return counts;
}

void add_layer(const Json &layer, int number, Source &source) {
  if (auto named = layer.is_string() ? named_distribution(layer.get<std::string>(), source.experts()) : std::nullopt)
    source.add(number, std::move(*named));
  else
    source.add(number, counts_in(layer));
}

void add_layers(const Json &layers, Source &source) {
  check_layer_count(std::ssize(layers));
  if (layers.empty())
    refuse("layers is empty");
  for (int number = 0; number < std::ssize(layers); ++number)
    blaming(cat("layer ", number), [&] { add_layer(layers[number], number, source); });
}

void add_to_sum(const Json &layer, std::vector<double> &sum) {
  const std::vector<double> counts = counts_in(layer);
  if (counts.size() != sum.size())
    refuse(counted(counts.size(), "value"), " for ", counted(sum.size(), "expert"));
  for (std::size_t expert = 0; expert < sum.size(); ++expert) {
    if (counts[expert] < 0)
      refuse("expert ", expert, " must be 0 or more, not ", counts[expert]);
    sum[expert] += counts[expert];
  }
}

void add_steps(const Json &steps, Source &source) {
  check_layer_count(std::ssize(steps[0]));
  std::vector sums(steps[0].size(), std::vector<double>(source.experts()));
  for (std::size_t step = 0; step < steps.size(); ++step) {
    if (!steps[step].is_array() || steps[step].size() != sums.size())
      refuse("step ", step, " must be a list of ", counted(sums.size(), "layer"), ", as step 0 is");
    for (std::size_t layer = 0; layer < sums.size(); ++layer)
      blaming(cat("step ", step, ", layer ", layer), [&] { add_to_sum(steps[step][layer], sums[layer]); });
  }
  for (int layer = 0; layer < std::ssize(sums); ++layer)
    blaming(cat("layer ", layer), [&] { source.add(layer, sums[layer]); });
}

bool has_three_axes(const Json &json) {
  const auto starts_with_list = [](const Json &list) { return list.is_array() && !list.empty() && list[0].is_array(); };
  return starts_with_list(json) && starts_with_list(json[0]);
}

// A string that is no source's name may be a number in quotation marks.
bool lists_layers(const Json &json, int experts) {
  const auto is_list = [](const Json &item) { return item.is_array(); };
  const auto is_name = [&](const Json &item) {
    return item.is_string() && named_distribution(item.get<std::string>(), experts).has_value();
  };
  return is_list(json) && (std::ranges::any_of(json, is_list) || std::ranges::any_of(json, is_name));
}

void check_not_another_dump(const Json &object) {
  if (object.contains("routed_experts") || object.contains("choices"))
    refuse("it is a response with each token's experts; ", kConvertInPython);
  if (object.contains("records"))
    refuse("it is SGLang's record of each pass or token; record with --expert-distribution-recorder-mode stat");
  if (object.contains("physical_to_logical_map"))
    refuse("it is a placement of experts, and holds no load");
}

void add_object(const Json &object, Source &source) {
  if (object.contains("logical_count") && !object.contains("layers")) {
    const Json &counts = as_list(object["logical_count"], "logical_count");
    blaming("logical_count", [&] { (has_three_axes(counts) ? add_steps : add_layers)(counts, source); });
    return;
  }
  check_not_another_dump(object);
  if (object.contains("version"))
    check_version(object["version"], kFileVersion);
  for (const auto &[field, value] : object.items())
    if (field != "version" && field != "layers")
      refuse("unknown field ", quote(field), "; the fields are version and layers, or else SGLang's logical_count");
  add_layers(as_list(member(object, "layers"), "layers"), source);
}

} // namespace

void read_json_source(std::string_view text, Source &source) {
  const Json json = parse_json(text);
  if (json.is_object())
    add_object(json, source);
  else if (has_three_axes(json))
    refuse("a list with three axes could be counts for each step, or ids for each token; put it in an object, under ",
           "the key logical_count or routed_experts");
  else if (lists_layers(json, source.experts()))
    add_layers(json, source);
  else
    add_layer(json, 0, source);
  source.finish(/*is_incidental=*/true);
}

} // namespace moegen
