#include "Command.h"
#include "Options.h"
#include "Runtime/Choice.h"
#include "Spec/Arguments.h"
#include "Spec/Meaning.h"
#include "Spec/Names.h"
#include "Spec/SpecJson.h"
#include "SpecOptions.h"
#include "Support/Text.h"

namespace moegen::tool {
namespace {

std::string logit_step(const RouterSpec &spec) {
  const std::string z = cat(spec.logit_bias ? "(logit + logit_bias)" : "logit",
                            spec.logit_scale == 1 ? "" : cat(" * ", spec.logit_scale));
  return spec.softcap == 0 ? z : cat(spec.softcap, " * tanh(", z, " / ", spec.softcap, ')');
}

std::string select_step(const RouterSpec &spec) {
  const std::string best = cat("the best ", spec.top_k, " keys; ties go to the lower id");
  if (spec.select == Select::Table)
    return cat("the ", spec.top_k, " ids of table[token_ids]", runs_top_k(spec) ? "; in image rows, " + best : "");
  if (spec.select == Select::Given)
    return cat("the ", spec.top_k, " given_ids");
  return spec.select == Select::TopK ? best : cat(spec.top_k, " drawn from distribution, or as sample_mode says");
}

std::string weight_step(const RouterSpec &spec) {
  const std::string divisor = spec.epsilon == 0 ? " / sum" : cat(" / (sum + ", spec.epsilon, ')');
  return cat("score", spec.renormalize ? divisor : "", spec.scale == 1 ? "" : cat(" * ", spec.scale),
             spec.expert_scale ? " * expert_scale" : "");
}

using Lines = std::vector<std::vector<std::string>>;

void add_router_steps(Lines &lines, const RouterSpec &spec) {
  const auto add = [&](bool used, const std::string &name, const std::string &text) {
    if (used)
      lines.push_back({"  " + name, text});
  };
  add(spec.guard != Guard::None, "guard",
      cat(spec.guard == Guard::Count ? "rows from valid_rows on" : "rows in is_padding", " get id ", spec.padding_id,
          " and weight 0"));
  add(transforms_logits(spec), "logit", logit_step(spec));
  add(true, "score", cat(spec.score, " of ", spec.experts, ' ', name_of(spec.logits_dtype), " logits"));
  add(runs_top_k(spec), "key",
      cat(ranks_on_logit(spec) ? "logit" : "score", spec.bias == Bias::None ? "" : " + bias",
          spec.vl_bias == VlBias::None ? "" : " (bias_vl in image rows)"));
  add(drops_groups(spec), "groups",
      cat("the best ", groups_kept(spec), " of ", spec.groups, ", by the sum of their top ", group_top(spec),
          groups_sum_scores(spec) ? " scores" : " keys", zeroes_groups(spec) ? "; the others' keys are 0" : ""));
  add(true, "select", select_step(spec));
  add(true, "weight", weight_step(spec));
  add(spec.remap != Remap::None, "remap", spec.remap == Remap::Static ? "expert_map[id]" : "one of the id's replicas");
  add(spec.count_load, "count", "each routed column adds 1 to load[id]");
  add(spec.shared_experts > 0, "shared",
      cat(spec.shared_experts, " more, from id ", shared_id(spec), ", with weight ", spec.shared_weight,
          spec.shared_relative ? " * the sum of the routed weights" : ""));
}

std::string sort_step(const SortSpec &spec) {
  constexpr std::array kMaps = {"", "; by expert_map's ids, without other ranks'",
                                "; blocks are labelled by expert_map"};
  return cat(spec.top_k, " slots a row, in order, by ", spec.experts, " experts, ",
             spec.sort == Sort::Blocks ? "in whole blocks" : "ragged", kMaps[static_cast<std::size_t>(spec.sort_map)]);
}

std::string steps(const AnySpec &spec) {
  Lines lines;
  if (const auto gate = gate_of(spec))
    lines.push_back({"  gate", cat(gate->hidden_size, ' ', name_of(gate->hidden_dtype), " states times ",
                                   name_of(gate_dtype(*gate)), " weights, for up to ", kMostGateRows, " rows",
                                   router_of(spec) ? "; more rows read logits" : "")});
  if (const auto router = router_of(spec))
    add_router_steps(lines, *router);
  if (const auto sort = sort_of(spec))
    lines.push_back({"  sort", sort_step(*sort)});
  if (const auto activation = activation_of(spec))
    lines.push_back({"  formula", cat(name_of(activation->formula), ", in f32, of the rows before valid_rows")});
  return table(lines);
}

std::string tensors(const AnySpec &spec) {
  Lines lines;
  for (const Argument &argument : any_arguments_of(spec))
    lines.push_back({cat("  ", argument.name), describe_with_role(argument)});
  return table(lines);
}

Json to_json(std::span<const Choice> chosen) {
  Json list = Json::array();
  for (std::size_t bucket = 0; bucket < chosen.size(); ++bucket)
    list.push_back({{"min_rows", fewest_rows(bucket)},
                    {"max_rows", kBuckets[bucket].most_rows},
                    {"schedule", chosen[bucket].schedule.name()},
                    {"source", origin_name(chosen[bucket].origin)}});
  return list;
}

std::string schedules(std::span<const Choice> chosen) {
  std::vector<std::vector<std::string>> lines;
  lines.reserve(chosen.size());
  for (std::size_t bucket = 0; bucket < chosen.size(); ++bucket)
    lines.push_back({cat("  ", fewest_rows(bucket),
                         bucket + 1 < chosen.size() ? cat(" to ", kBuckets[bucket].most_rows) : " or more", " rows"),
                     chosen[bucket].schedule.name(), chosen[bucket].reason});
  return table(lines);
}

class Explain {
public:
  explicit Explain(CLI::App &app) : spec_(app) {
    add_arch_option(app, arch_);
    add_json_flag(app, json_);
  }

  void run() const {
    const cuda::GpuModel gpu = target_gpu(arch_);
    Json list = Json::array();
    std::vector<std::string> pages;
    for (const auto &[layers, spec] : spec_.specs()) {
      const PerBucket<Choice> all = Chooser(spec).choices(gpu);
      const auto chosen = std::span(all).first(bucket_of(most_rows(spec)) + 1);
      const char *kind = std::array{"Router", "Gate", "Sort", "Activation"}[spec.index()];
      list.push_back({{"layers", layers},
                      {"spec", spec_to_json(spec)},
                      {"resolved", resolved_json(spec)},
                      {"schedules", to_json(chosen)}});
      pages.push_back(cat(kind, layers.empty() ? "" : " of layers " + ranges(layers), '\n', steps(spec), "Arguments\n",
                          tensors(spec), "Schedules on ", gpu.name.empty() ? gpu.arch.name() : gpu.name, '\n',
                          schedules(chosen)));
    }
    print(json_ ? to_text(list) : join(pages, "\n"));
  }

private:
  SpecOptions spec_;
  std::optional<std::string> arch_;
  bool json_ = false;
};

} // namespace

void add_explain(CLI::App &app) {
  add_command<Explain>(app, "explain", "Say what a spec computes, what it reads, and how it would run",
                       "moe-gen explain --config DeepSeek-V3/config.json");
}

} // namespace moegen::tool
