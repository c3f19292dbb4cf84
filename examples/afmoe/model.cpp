#include "model.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numbers>
#include <stdexcept>

#include <nlohmann/json.hpp>

namespace afmoe {
namespace {

std::vector<float> random_floats(std::size_t count, float deviation, std::mt19937 &random) {
  const float limit = std::numbers::sqrt3_v<float> * deviation;
  std::uniform_real_distribution<float> uniform(-limit, limit);
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return uniform(random); });
  return values;
}

int read_size(const nlohmann::json &config, const std::string &key, int least) {
  const auto value = config.value(key, nlohmann::json());
  if (!value.is_number_integer() || value < least || value > 65536)
    throw std::runtime_error("the config needs a " + key + " from " + std::to_string(least) + " to 65536");
  return value;
}

} // namespace

std::vector<Bf16> random_bf16(std::size_t count, float deviation, std::mt19937 &random) {
  std::vector<Bf16> values(count);
  std::ranges::transform(random_floats(count, deviation, random), values.begin(),
                         [](float value) { return static_cast<Bf16>(std::bit_cast<std::uint32_t>(value) >> 16); });
  return values;
}

Model::Model(const std::filesystem::path &config_path, std::mt19937 &random)
    : routing(moegen::RouterSpec::from_config(config_path)) {
  const auto config = nlohmann::json::parse(
      std::ifstream(std::filesystem::is_directory(config_path) ? config_path / "config.json" : config_path));
  if (config.value("model_type", "") != "afmoe" || config.value("hidden_act", "silu") != "silu" ||
      routing.score != "sigmoid" || routing.groups_kept.value_or(routing.groups) != routing.groups)
    throw std::runtime_error("this example takes an afmoe config with SiLU, sigmoid scores and no expert groups");
  hidden = read_size(config, "hidden_size", 1);
  width = read_size(config, "moe_intermediate_size", 1);
  shared = read_size(config, "num_shared_experts", 0);

  const float deviation = 1 / std::sqrt(static_cast<float>(hidden)); // so that logits have a deviation of 1
  gate = random_floats(static_cast<std::size_t>(routing.experts) * hidden, deviation, random);
  bias = random_floats(routing.experts, 0.05F, random);
  pool = random_bf16(expert_start(routing.experts + shared) + expert_size(), deviation, random);
}

} // namespace afmoe
