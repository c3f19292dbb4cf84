#include "Command.h"
#include "Kinds/Registry.h"
#include "Kinds/Router/Meaning.h"
#include "Models/ModelConfig.h"
#include "Options.h"
#include "Support/Text.h"
#include "Tensor/DType.h"

namespace moegen::tool {
namespace {

std::string indented_list(const std::vector<std::string> &words) {
  constexpr std::size_t kWidth = 100;
  std::vector<std::string> lines;
  for (const std::string &word : words) {
    if (lines.empty() || lines.back().size() + word.size() >= kWidth)
      lines.emplace_back(" ");
    lines.back() += ' ' + word;
  }
  return join(lines, "\n");
}

class Models {
public:
  explicit Models(CLI::App &app) { add_json_flag(app, json_); }

  void run() const {
    Json models = Json::array();
    std::vector<std::vector<std::string>> lines = {{"--model", "experts", "top_k", "score", "bias", "groups", "scale"}};
    for (const std::string &name : known_models()) {
      const RouterSpec spec = RouterSpec::from_model(name);
      models.push_back({{"name", name}, {"spec", spec_to_json(spec)}, {"resolved", resolved_json(spec)}});
      lines.push_back({name, cat(spec.experts), cat(spec.top_k), spec.score, cat(name_of(spec.bias)),
                       drops_groups(spec) ? cat(groups_kept(spec), " of ", spec.groups) : "-", cat(spec.scale)});
    }
    print(json_ ? to_text({{"models", models}, {"model_types", known_model_types()}})
                : cat(table(lines), "\n--config knows these model types:\n", indented_list(known_model_types()), '\n'));
  }

private:
  bool json_ = false;
};

} // namespace

void add_models(CLI::App &app) {
  add_command<Models>(app, "models", "List the models that --model and --config know", "moe-gen models --json");
}

} // namespace moegen::tool
