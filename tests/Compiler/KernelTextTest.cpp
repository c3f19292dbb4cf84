// What the generated source holds, and what it must not.
#include "Common/Assertions.h"
#include "Common/Routers.h"
#include "Compiler/Compiler.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Router/Spec.h"

namespace moegen::test {
namespace {

std::string body_of(const RouterSpec &spec, const Schedule &schedule) {
  const std::string source = generate_router(spec, schedule).source;
  return source.substr(source.rfind("extern \"C\" __global__"));
}

TEST(KernelText, AFeatureThatIsOffLeavesNoTrace) {
  const std::map<std::string_view, std::string_view> traces = {
      {R"({"logit_bias": true})", "logit_bias"},
      {R"({"logit_scale": 2})", "transform"},
      {R"({"softcap": 30})", "transform"},
      {R"({"vl_bias": "mask"})", "image"},
      {R"({"select": "table"})", "table_ids"},
      {R"({"select": "given"})", "given"},
      {R"({"select": "given", "scale": 1})", "drop_missing"},
      {R"({"select": "replay"})", "replay"},
      {R"({"select": "sample"})", "sampler"},
      {R"({"expert_scale": true})", "expert_scale"},
      {R"({"shared_experts": 1})", "append"},
      {R"({"remap": "static"})", "remap"},
      {R"({"remap": "replicas"})", "replica"},
      {R"({"count_load": true})", "count_load"},
      {R"({"deck": true})", "deck"},
      {R"({"advance_next": true})", "advance_turn"},
      {R"({"count_logical": true})", "count_logical"},
      {R"({"guard": "count"})", "moe::pad"},
      {R"({"packed": true})", "pack"},
      {R"({"logical_ids": true})", "logical"},
      {R"({"dense_weights": true})", "dense"},
      {R"({"dense_logits": true})", "dense"},
  };
  const RouterSpec plain = RouterSpec::from_model("deepseek-v3");
  std::string plain_bodies;
  for (const Schedule &schedule : one_of_each_family(plain))
    plain_bodies += body_of(plain, schedule);
  for (const auto &[fields, trace] : traces) {
    const RouterSpec spec = model_with("deepseek-v3", fields);
    EXPECT_TRUE(contains(body_of(spec, legal_schedules(spec).front()), trace)) << fields;
    EXPECT_FALSE(contains(plain_bodies, trace));
  }
}

TEST(KernelText, HoldsNothingOfHowAScoreWasWritten) {
  const auto source_of = [](const char *score) {
    const RouterSpec spec = {.experts = 8, .top_k = 2, .score = score};
    return generate_router(spec, legal_schedules(spec).front()).source;
  };
  EXPECT_EQ(source_of("((ReLU( X\t)))*0002.50"), source_of("max(x, 0) * 2.5"));
  EXPECT_NE(source_of("max(x, 0) * 3.5"), source_of("max(x, 0) * 2.5"));
}

} // namespace
} // namespace moegen::test
