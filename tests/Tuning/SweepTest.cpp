#include "Tuning/Sweep.h"

#include "Common/Assertions.h"
#include "Kinds/Router/Chain.h"
#include "Support/Files.h"

namespace moegen::test {
namespace {

class SweepFile : public testing::Test {
protected:
  [[nodiscard]] Sweep read(const std::string &fields) const {
    write_file(folder / "sweep.json", "{" + fields + "}");
    return read_sweep(folder / "sweep.json");
  }

  const TemporaryFolder folder;
};

TEST_F(SweepFile, RoutersThatShareTheirKernelsAreTunedOnce) {
  write_file(folder / "config.json",
             R"({"model_type": "mixtral", "num_hidden_layers": 1, "num_local_experts": 8, "num_experts_per_tok": 2})");
  const Sweep sweep = read(R"("version": 1, "models": ["mixtral", {"experts": 8, "top_k": 2, "scale": 3},
                              {"config": "config.json"}, {"config": "config.json", "top_k": 3}])");
  ASSERT_EQ(sweep.specs.size(), 2U);
  EXPECT_EQ(sweep.specs[1].as<RouterSpec>()->experts, 8);
  EXPECT_EQ(sweep.specs[1].as<RouterSpec>()->top_k, 3);
  EXPECT_TRUE(sweep.rows.empty());
}

TEST_F(SweepFile, NamesALayerAndLeavesASortWithoutLogits) {
  const Sweep sweep = read(R"("version": 1, "dtypes": ["f32", "bf16"], "models": [
      {"model": "deepseek-v4-flash", "layer": 0, "guard": "count"}, {"kernel": "sort", "experts": 8, "top_k": 2}])");
  ASSERT_EQ(sweep.specs.size(), 3U);
  EXPECT_EQ(sweep.specs[1].as<RouterSpec>()->select, Select::Table);
  EXPECT_EQ(sweep.specs[1].as<RouterSpec>()->guard, Guard::Count);
  EXPECT_TRUE(sweep.specs[2].as<SortSpec>() != nullptr);
}

TEST_F(SweepFile, ReadsAConfigLikeAKnownType) {
  write_file(folder / "config.json",
             R"({"model_type": "novel", "num_hidden_layers": 1, "num_local_experts": 6, "num_experts_per_tok": 2})");
  const Sweep sweep = read(R"("version": 1, "models": [{"config": ".", "like": "mixtral"}])");
  EXPECT_EQ(sweep.specs.at(0).as<RouterSpec>()->experts, 6);
  EXPECT_TRUE(refuses("like needs a config", [&] {
    std::ignore = read(R"("version": 1, "models": [{"model": "mixtral", "like": "mixtral"}])");
  }));
}

TEST_F(SweepFile, AnEntrysFieldsOrTheSweepsSettleAConfig) {
  write_file(folder / "config.json", R"({"model_type": "mixtral", "num_hidden_layers": 1, "num_local_experts": 6,
                                         "num_experts_per_tok": 2, "scoring_func": "sigmoid"})");
  EXPECT_TRUE(refuses("\"score\"", [&] { std::ignore = read(R"("version": 1, "models": [{"config": "."}])"); }));
  for (const char *settled : {R"("version": 1, "models": [{"config": ".", "score": "sigmoid"}])",
                              R"("version": 1, "models": [{"config": "."}], "fields": {"score": "sigmoid"})"})
    EXPECT_EQ(read(settled).specs.at(0).as<RouterSpec>()->score, "sigmoid");
}

TEST_F(SweepFile, BadFieldsAreRefusedByPlace) {
  for (const auto &[fields, message] : {
           std::pair(R"("models": ["mixtral"])", "version is missing"),
           {R"("version": 2, "routers": [])", "version 2 is newer"},
           {R"("version": 1)", "models is missing"},
           {R"("version": 1, "models": "mixtral")", "models must be a list"},
           {R"("version": 1, "models": [])", "models or dtypes is empty"},
           {R"("version": 1, "models": ["mixtral"], "dtype": [])", "unknown field 'dtype'; did you mean 'dtypes'?"},
           {R"("version": 1, "models": ["mixtral"], "dtypes": ["f8"])", "dtypes: logits_dtype must be"},
           {R"("version": 1, "models": ["mixtral"], "fields": {"pld": 0})", "fields: unknown field 'pld'"},
           {R"("version": 1, "models": ["mixtral"], "rows": [0])", "rows must be from 1"},
           {R"("version": 1, "models": ["mixtral"], "rows": [1, 2])", "rows 1 and 2 share"},
           {R"("version": 1, "models": ["mixtral", {"experts": 8}])", "model 2: top_k is required"},
           {R"("version": 1, "models": [{"config": "absent.json"}])", "model 1: cannot read"},
           {R"("version": 1, "models": [{"model": "mixtral", "config": "."}])", "model 1: give a model or a config"},
       })
    EXPECT_TRUE(refuses(std::string("sweep.json: ") + message, [&] { static_cast<void>(read(fields)); }));
}

} // namespace
} // namespace moegen::test
