// What NVRTC makes of the generated source.
#include <set>

#include "Common/Assertions.h"
#include "Common/Routers.h"
#include "Compiler/Compiler.h"
#include "Cuda/Nvrtc.h"
#include "Cuda/Toolkit.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Router/Spec.h"
#include "Support/Text.h"
#include "Tensor/DType.h"

namespace moegen::test {
namespace {

constexpr cuda::Arch kHopper = {9, 0};

cuda::Compiled compile(const RouterSpec &spec, const Schedule &schedule, cuda::Arch arch = kHopper) {
  return cuda::compile(generate_router(spec, schedule).source, arch);
}

struct Model {
  const char *name;
  const char *spec;
};

class GeneratedModels : public testing::TestWithParam<Model> {};

// ptxas may move a load through the read-only cache above the PDL wait.
TEST_P(GeneratedModels, UseNeitherLocalMemoryNorTheReadOnlyCache) {
  RouterSpec spec = RouterSpec::from_json(GetParam().spec);
  for (const DType dtype : {DType::F32, DType::BF16}) {
    spec.logits_dtype = dtype;
    const PerBucket<Schedule> chosen = heuristic_schedules(spec);
    for (const Schedule &schedule : std::set(chosen.begin(), chosen.end())) {
      SCOPED_TRACE(cat(name_of(dtype), ' ', schedule.name()));
      const cuda::Compiled compiled = compile(spec, schedule);
      EXPECT_GT(compiled.registers, 0);
      EXPECT_EQ(compiled.local_bytes, 0);
      EXPECT_FALSE(contains(compiled.ptx, "ld.global.nc"));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Benchmarked, GeneratedModels,
    testing::Values(
        Model{"Mixtral", R"({"experts": 8, "top_k": 2})"}, Model{"Qwen3", R"({"experts": 128, "top_k": 8})"},
        Model{"GptOss", R"({"experts": 128, "top_k": 4})"}, Model{"Qwen3Next", R"({"experts": 512, "top_k": 10})"},
        Model{"AfMoe", R"({"experts": 128, "top_k": 8, "score": "sigmoid", "bias": "score"})"},
        Model{"DeepSeekV3",
              R"({"experts": 256, "top_k": 8, "score": "sigmoid", "bias": "score", "groups": 8, "groups_kept": 4})"},
        Model{"KimiK2", R"({"experts": 384, "top_k": 8, "score": "sigmoid", "bias": "score"})"},
        Model{"DeepSeekV4Flash", R"({"experts": 256, "top_k": 6, "score": "sqrtsoftplus", "bias": "score"})"},
        Model{"DeepSeekV4Pro", R"({"experts": 384, "top_k": 6, "score": "sqrtsoftplus", "bias": "score"})"}),
    [](const auto &info) { return info.param.name; });

TEST(GeneratedCode, LocalMemoryWouldBeReported) {
  const char *source = R"(extern "C" __global__ void indexed(int *data) {
                            volatile int scratch[64];
                            scratch[data[0]] = 1;
                            data[2] = scratch[data[1]];
                          })";
  EXPECT_GE(cuda::compile(source, kHopper).local_bytes, 256);
}

TEST(GeneratedCode, HasPdlOnlyWhereAskedForAndAvailable) {
  RouterSpec spec = RouterSpec::from_model("deepseek-v3");
  const Schedule schedule = heuristic_schedules(spec).front();
  EXPECT_FALSE(contains(compile(spec, schedule, {8, 0}).ptx, "griddepcontrol"));
  EXPECT_TRUE(contains(compile(spec, schedule, {12, 0}).ptx, "griddepcontrol.wait"));
  EXPECT_TRUE(generate_router(spec, schedule).waits);

  spec.pdl = false;
  const Schedule plain = heuristic_schedules(spec).front();
  EXPECT_FALSE(contains(compile(spec, plain).ptx, "griddepcontrol"));
  EXPECT_FALSE(generate_router(spec, plain).waits);
}

TEST(GeneratedCode, MachineCodeTouchesNoGlobalMemoryBeforeTheWait) {
  for (const RouterSpec &spec :
       {spec_with_every_input(Guard::Count), model_with("deepseek-v3", R"({"guard": "mask"})")}) {
    for (const Schedule &schedule : one_of_each_family(spec)) {
      const std::string cubin = compile(spec, schedule).cubin;
      std::string sass;
      try {
        sass = cuda::disassemble(cubin);
      } catch (const Error &error) {
        if (contains(error.what(), "nvdisasm was not found"))
          GTEST_SKIP() << error.what();
        throw;
      }
      for (const char *access : {" LDG", " STG"}) {
        ASSERT_TRUE(contains(sass, access));
        EXPECT_LT(sass.find(" ACQBULK"), sass.find(access)) << access << " in " << schedule.name();
      }
    }
  }
}

} // namespace
} // namespace moegen::test
