#include "Spec/IgnoredKeys.h"

#include <array>

#include "Spec/SpecJson.h"
#include "Support/Text.h"

namespace moegen {
namespace {

struct Request {
  std::string_view key;
  const char *field;
  // If both are empty, the field is to have the key's own value.
  std::string_view when = {};
  std::string_view wanted = {};
};

constexpr auto kRequests = std::to_array<Request>({
    {"norm_topk_prob", "renormalize"},
    {"norm_expert_weight", "renormalize"},
    {"scoring_func", "score"},
    {"router_bias", "logit_bias", "true", "true"},
    {"use_routing_bias", "bias", "false", "none"},
    {"use_moe_router_bias", "bias", "false", "none"},
    {"topk_method", "bias", "greedy", "none"},
    {"topk_method", "groups", "greedy", "1"},
    {"use_grouped_topk", "groups", "false", "1"},
});

std::string word_of(const Json &value) {
  return lower_case(value.is_string() ? trim(value.get_ref<const std::string &>()) : value.dump());
}

// No key above holds a number, so these are Python's truth values.
std::string as_switch(const std::string &word) {
  if (word == "0" || word == "1")
    return word == "1" ? "true" : "false";
  return word;
}

} // namespace

void dispute_ignored_keys(const Config &config, const RouterSpec &spec) {
  const Json fields = resolved_json(spec);
  for (const auto &[key, field, when, wanted] : kRequests) {
    if (!config.has(key))
      continue;
    const std::string given = as_switch(word_of(config.at(key)));
    const std::string asked = when.empty() ? given : std::string(wanted);
    const std::string actual = word_of(fields[field]);
    if ((when.empty() || given == when) && asked != actual)
      config.dispute(field, key, cat("is ", quote(given), ", but this family's router has ", field, ": ", actual));
  }
}

} // namespace moegen
