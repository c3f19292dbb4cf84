// The C ABI, as far as it works with no GPU.
#include "moegen/c_api.h"

#include <thread>

#include "Api/CBoundary.h"
#include "Common/Assertions.h"
#include "Support/Files.h"

namespace moegen::test {
namespace {

testing::AssertionResult is_refused(moegen_status status, std::string_view part) {
  if (status != MOEGEN_INVALID_INPUT)
    return testing::AssertionFailure() << "the status is " << status;
  return contains(moegen_last_error(), part);
}

class CApi : public testing::Test {
protected:
  void SetUp() override { ASSERT_EQ(moegen_spec_from_model("mixtral", &spec), MOEGEN_OK); }
  void TearDown() override { moegen_spec_destroy(spec); }

  // A bad schedule is refused before any GPU is looked for, which shows how far the options were read.
  [[nodiscard]] moegen_status prepare(const moegen_prepare_options &options) const {
    moegen_router *router = nullptr;
    return moegen_router_prepare(spec, 0, &options, &router);
  }

  moegen_spec *spec = nullptr;
};

TEST_F(CApi, GivesItsVersion) { EXPECT_STREQ(moegen_version(), MOEGEN_VERSION); }

TEST_F(CApi, SpecsComeFromJsonAndConfigs) {
  const TemporaryFolder folder;
  write_file(folder / "config.json",
             R"({"model_type": "mixtral", "num_hidden_layers": 1, "num_local_experts": 8, "num_experts_per_tok": 2})");
  std::array<moegen_spec *, 2> others = {};
  EXPECT_EQ(moegen_spec_from_json(R"({"experts": 8, "top_k": 2})", others.data()), MOEGEN_OK);
  EXPECT_EQ(moegen_spec_from_config((folder / "config.json").c_str(), &others[1]), MOEGEN_OK);
  for (moegen_spec *other : others) {
    EXPECT_STREQ(moegen_spec_json(other), moegen_spec_json(spec));
    moegen_spec_destroy(other);
  }
  EXPECT_TRUE(is_refused(moegen_spec_from_config_layer(folder.path().c_str(), 1, others.data()), "layer 1 has no"));
}

TEST_F(CApi, AnUpdateIsWholeOrNothing) {
  EXPECT_TRUE(is_refused(moegen_spec_update(spec, R"({"scale": 2, "top_k": 9})"), "top_k"));
  ASSERT_EQ(moegen_spec_update(spec, R"({"top_k": 3})"), MOEGEN_OK);
  EXPECT_EQ(moegen_spec_json(spec), (RouterSpec{.experts = 8, .top_k = 3}.to_json()));
}

TEST_F(CApi, AFailureLeavesTheHandleNull) {
  moegen_spec *other = spec;
  EXPECT_TRUE(is_refused(moegen_spec_from_json("{", &other), "not valid JSON"));
  EXPECT_EQ(other, nullptr);
}

TEST_F(CApi, NullsAreRefusedByName) {
  moegen_spec *other = nullptr;
  moegen_router *router = nullptr;
  std::size_t bytes = 0;
  const moegen_route_args args = {.struct_size = sizeof(moegen_route_args)};
  EXPECT_TRUE(is_refused(moegen_spec_from_json(nullptr, &other), "json is null"));
  EXPECT_TRUE(is_refused(moegen_spec_from_config(nullptr, &other), "path is null"));
  EXPECT_TRUE(is_refused(moegen_spec_from_model(nullptr, &other), "name is null"));
  EXPECT_TRUE(is_refused(moegen_spec_from_model("mixtral", nullptr), "spec is null"));
  EXPECT_TRUE(is_refused(moegen_spec_update(spec, nullptr), "json is null"));
  EXPECT_TRUE(is_refused(moegen_spec_update(nullptr, "{}"), "spec is null"));
  EXPECT_TRUE(is_refused(moegen_router_prepare(spec, 0, nullptr, nullptr), "router is null"));
  EXPECT_TRUE(is_refused(moegen_router_prepare(nullptr, 0, nullptr, &router), "spec is null"));
  EXPECT_TRUE(is_refused(moegen_router_workspace_bytes(nullptr, 1, &bytes), "router is null"));
  EXPECT_TRUE(is_refused(moegen_router_launch(nullptr, &args, nullptr), "router is null"));
  EXPECT_EQ(moegen_spec_json(nullptr), nullptr);
  moegen_spec_destroy(nullptr);
  moegen_router_destroy(nullptr);
}

TEST_F(CApi, EachThreadHasItsOwnLastError) {
  ASSERT_TRUE(is_refused(moegen_spec_update(nullptr, "{}"), "spec is null"));
  std::thread([&] {
    EXPECT_STREQ(moegen_last_error(), "");
    EXPECT_TRUE(is_refused(moegen_spec_update(spec, nullptr), "json is null"));
  }).join();
  EXPECT_STREQ(moegen_last_error(), "spec is null");
}

TEST_F(CApi, AStructSizeThatWasNotSetIsRefused) {
  for (const std::size_t size : {std::size_t{0}, SIZE_MAX})
    EXPECT_TRUE(is_refused(prepare({.struct_size = size}), "options->struct_size"));
}

TEST_F(CApi, ANewerStructIsReadUnlessItSetsAnUnknownField) {
  struct {
    moegen_prepare_options known;
    std::int64_t later;
  } newer = {{.struct_size = sizeof(newer), .schedule = "misspelt"}, 0};
  EXPECT_TRUE(is_refused(prepare(newer.known), "schedule 'misspelt'"));
  newer.later = 1;
  EXPECT_TRUE(is_refused(prepare(newer.known), "upgrade the library"));
}

TEST(CBoundary, FieldsThatAnOlderStructLacksAreZero) {
  const moegen_route_args older = {.struct_size = offsetof(moegen_route_args, row_stride), .rows = 3, .row_stride = 64};
  EXPECT_EQ(read_struct(&older, "args").rows, 3);
  EXPECT_EQ(read_struct(&older, "args").row_stride, 0);
}

} // namespace
} // namespace moegen::test
