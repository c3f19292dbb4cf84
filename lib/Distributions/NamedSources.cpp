#include "Distributions/NamedSources.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "Distributions/Shuffler.h"
#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Support/Json.h"

namespace moegen {
namespace {

using Words = std::vector<std::string>;
using Weights = std::vector<double>;

double not_negative(const std::string &word, std::string_view name) {
  const double value = as_number(word, name);
  if (value < 0)
    refuse(name, " must be 0 or more, not ", value);
  return value;
}

int hot_count(const std::string &word, int experts) {
  const int hot = as_int(word, "N");
  if (hot < 1 || hot >= experts)
    refuse("N must be at least 1 and fewer than the ", counted(experts, "expert"), ", not ", hot);
  return hot;
}

// The share is split among `hot` experts, of which `expert_of` gives each, and the rest among the others.
template <class ExpertOf> Weights favouring(int hot, const std::string &given, int experts, const ExpertOf &expert_of) {
  const double share =
      given.ends_with('%') ? as_number(given.substr(0, given.size() - 1), "SHARE") / 100 : as_number(given, "SHARE");
  if (share < 0 || share > 1)
    refuse("SHARE must be from 0 to 1, or from 0% to 100%, not ", quote(given));
  Weights weights(experts, (1 - share) / (experts - hot));
  for (int index = 0; index < hot; ++index)
    weights[expert_of(index)] = share / hot;
  return weights;
}

Weights zipf(const Words &words, int experts) {
  const double exponent = not_negative(words[1], "S");
  Weights weights(experts);
  for (int expert = 0; expert < experts; ++expert)
    weights[expert] = std::pow(expert + 1, -exponent);
  return weights;
}

double normal_quantile(double probability) {
  double z = 0;
  for (int halvings = 0; halvings < 48; ++halvings)
    z += std::ldexp(std::erfc(-z / std::numbers::sqrt2) / 2 < probability ? 4 : -4, -halvings);
  return z;
}

// Quantiles and not samples, so that the seed moves the experts and leaves the skew.
Weights lognormal(const Words &words, int experts) {
  const double sigma = not_negative(words[1], "SIGMA");
  const double highest = normal_quantile((experts - 0.5) / experts);
  Weights weights(experts);
  for (int expert = 0; expert < experts; ++expert)
    weights[expert] = std::exp(sigma * (normal_quantile((expert + 0.5) / experts) - highest));
  Shuffler(words.size() > 2 ? as_integer(words[2], "SEED") : 0).shuffle(weights);
  return weights;
}

Weights hot(const Words &words, int experts) {
  return favouring(hot_count(words[1], experts), words[2], experts, [](int index) { return index; });
}

Weights spread(const Words &words, int experts) {
  const int count = hot_count(words[1], experts);
  return favouring(count, words[2], experts, [&](int index) { return ceil_div(index * experts, count); });
}

Weights rank(const Words &words, int experts) {
  const int ranks = as_int(words[1], "RANKS");
  if (ranks < 2 || experts % ranks != 0)
    refuse("RANKS must be 2 or more and divide the ", counted(experts, "expert"), ", and is ", ranks);
  const int which = words.size() > 3 ? as_int(words[3], "WHICH") : 0;
  check_range("WHICH", which, 0, ranks - 1);
  const int size = experts / ranks;
  return favouring(size, words[2], experts, [&](int index) { return which * size + index; });
}

struct Formula {
  std::string_view name;
  std::size_t fewest_words, most_words;
  std::string_view usage;
  Weights (*weights)(const Words &, int);
};

constexpr auto kFormulas = std::to_array<Formula>({
    {"zipf", 2, 2, "zipf:S, such as zipf:1.2", zipf},
    {"lognormal", 2, 3, "lognormal:SIGMA or lognormal:SIGMA:SEED, such as lognormal:0.8", lognormal},
    {"hot", 3, 3, "hot:N:SHARE, such as hot:4:80%", hot},
    {"spread", 3, 3, "spread:N:SHARE, such as spread:8:40%", spread},
    {"rank", 3, 4, "rank:RANKS:SHARE or rank:RANKS:SHARE:WHICH, such as rank:8:30%", rank},
});

const Formula *formula_of(std::string_view name) {
  const auto *found = std::ranges::find(kFormulas, name.substr(0, name.find(':')), &Formula::name);
  return found == kFormulas.end() ? nullptr : found;
}

std::optional<SampleMode> even_mode(std::string_view name) {
  if (name == "real")
    return SampleMode::TopK;
  if (name == "uniform")
    return SampleMode::Draw;
  return name == "balanced" ? std::optional(SampleMode::RoundRobin) : std::nullopt;
}

} // namespace

std::optional<LayerDistribution> named_distribution(std::string_view source, int experts) {
  const std::string name = lower_case(trim(source));
  if (const std::optional<SampleMode> mode = even_mode(name))
    return even_distribution(*mode, experts);
  const Formula *formula = formula_of(name);
  if (formula == nullptr)
    return std::nullopt;
  return blaming(cat("distribution ", quote(source)), [&] {
    const Words words = split(name, ':');
    if (words.size() < formula->fewest_words || words.size() > formula->most_words)
      refuse("write it as ", formula->usage);
    return LayerDistribution{SampleMode::Draw, normalized(formula->weights(words, experts), experts)};
  });
}

bool is_source_name(std::string_view name) {
  return even_mode(name) || (formula_of(name) != nullptr && name.find(':') != std::string_view::npos);
}

} // namespace moegen
