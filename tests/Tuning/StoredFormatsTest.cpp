// Files that users keep, and those that ship. A sample in tests/Formats never changes: a new version gets a new one.
#include <set>

#include "Cache/Export.h"
#include "Cache/Manifest.h"
#include "Common/Assertions.h"
#include "Distributions/Source.h"
#include "Kinds/Activation/Spec.h"
#include "Kinds/Registry.h"
#include "Kinds/Router/Chain.h"
#include "Models/ModelConfig.h"
#include "Runtime/Choice.h"
#include "Support/Files.h"
#include "Tuning/Sweep.h"

namespace moegen::test {
namespace {

std::filesystem::path in_project(std::string_view path) { return std::filesystem::path(MOEGEN_SOURCE_DIR) / path; }

RouterSpec sample_spec() { return {.experts = 24, .top_k = 3, .score = "sigmoid", .logits_dtype = DType::BF16}; }

std::array<Spec, 4> sample_of_each_kind() {
  return {sample_spec(), GateSpec{.experts = 24, .hidden_size = 512, .logits_dtype = DType::BF16},
          SortSpec{.experts = 24, .top_k = 3, .sort = Sort::Ragged},
          ActivationSpec{.formula = Formula::Swigluoai, .width = 256, .limit = 6}};
}

void expect_sample_records(const std::vector<Record> &records) {
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(records[1].microseconds, 2.5);
  const PerBucket<Choice> chosen = Chooser(sample_spec(), records, {}).choices({"Example GPU", {9, 0}, 132});
  for (const auto &[rows, name] : {std::pair(1, "warp-rows2-vec1"), {4096, "lanes2-rows32-vec4-scan-late"}}) {
    EXPECT_EQ(chosen[bucket_of(rows)].schedule.name(), name);
    EXPECT_EQ(chosen[bucket_of(rows)].origin, Origin::User);
  }
}

TEST(StoredFormats, RecordsOfVersion1) {
  expect_sample_records(records_from_json(read_json_file(in_project("tests/Formats/records-v1.json"))));
}

TEST(StoredFormats, RecordsOfEachKindOfVersion1) {
  const std::vector<Record> records =
      records_from_json(read_json_file(in_project("tests/Formats/records-kinds-v1.json")));
  const auto [router, gate, sort, activation] = sample_of_each_kind();
  const std::array<Spec, 4> specs = {gate, sort, activation,
                                     RouterSpec{.experts = 24, .top_k = 3, .hidden_size = 512, .sort = Sort::Blocks}};
  ASSERT_EQ(records.size(), specs.size());
  for (const Spec &spec : specs)
    EXPECT_EQ(Chooser(spec, records, {}).choices(records[0].gpu)[0].origin, Origin::User) << changed_fields(spec);
}

TEST(StoredFormats, SpecsOfVersion1) {
  for (const Spec &expected : sample_of_each_kind()) {
    const Json fields =
        read_json_file(in_project("tests/Formats/spec-" + std::string(expected->kind().name) + "-v1.json"));
    EXPECT_EQ(resolved_json(spec_from_json(fields)), resolved_json(expected));
  }
}

// In version 1, the same text would leave these three fields unset.
TEST(StoredFormats, SpecOfVersion2) {
  RouterSpec expected = sample_spec();
  expected.groups_kept = expected.group_top = 1;
  expected.shared_id = 24;
  EXPECT_TRUE(spec_from_json(read_json_file(in_project("tests/Formats/spec-router-v2.json"))) == expected);
}

TEST(StoredFormats, ARecordWhoseSharedIdIsARoutedOnesServesTheDefaultId) {
  const std::vector<Record> records = records_from_json(parse_json(R"({"version": 1, "routers": [{
      "gpu": {"name": "Example GPU", "arch": "sm_90", "multiprocessors": 132},
      "spec": {"experts": 24, "top_k": 3, "shared_experts": 1, "shared_id": 5},
      "winners": [{"rows": 1, "schedule": "warp-rows2-vec1"}]}]})"));
  const RouterSpec spec = {.experts = 24, .top_k = 3, .shared_experts = 1};
  EXPECT_EQ(Chooser(spec, records, {}).choices(records.at(0).gpu)[0].origin, Origin::User);
}

TEST(StoredFormats, CubinEntryOfVersion1) {
  const Cubin cubin = decode_entry(read_file(in_project("tests/Formats/cubin-v1.entry"), 1 << 20)).value();
  EXPECT_EQ(cubin.key, "943c37b6e5430be37f404e1d189d49bc");
  EXPECT_EQ(cubin.kernel, "moe_route_e24_k3");
  EXPECT_EQ(cubin.registers, 24);
  EXPECT_EQ(cubin.image, "in place of a cubin\n");
}

TEST(StoredFormats, DistributionsOfVersion1) {
  const auto json = Source::read(in_project("tests/Formats/distribution-v1.json").string(), 4).of_layers(3);
  const auto csv = Source::read(in_project("tests/Formats/distribution-v1.csv").string(), 4).of_layers(2);
  for (const auto &layers : {json, csv})
    EXPECT_EQ(layers.at(0).probabilities, (std::vector<float>{0.5, 0.25, 0.125, 0.125}));
  EXPECT_EQ(json.at(1).mode, SampleMode::RoundRobin);
  EXPECT_EQ(json.at(2).mode, SampleMode::TopK);
}

TEST(StoredFormats, ExportOfVersion1) {
  const Export contents = decode_export(read_file(in_project("tests/Formats/export-v1.moegen"), 1 << 20));
  expect_sample_records(contents.records);
  ASSERT_EQ(contents.cubins.size(), 1U);
  EXPECT_EQ(contents.cubins[0].arch.name(), "sm_90");
  EXPECT_EQ(contents.cubins[0].image, "in place of a cubin\n");
}

TEST(StoredFormats, ManifestOfVersion1) {
  const std::vector<ManifestEntry> entries = read_manifest(in_project("tests/Formats/manifest-v1.jsonl"));
  ASSERT_EQ(entries.size(), 2U);
  EXPECT_FALSE(entries[0].schedule);
  EXPECT_TRUE(entries[1].spec->of_kernels() == Spec(sample_spec()));
  EXPECT_EQ(entries[1].schedule.value().name(), "warp-rows2-vec1");
}

TEST(StoredFormats, SweepOfVersion1) {
  const Sweep sweep = read_sweep(in_project("tests/Formats/sweep-v1.json"));
  RouterSpec last = sample_spec();
  last.pdl = false;
  ASSERT_EQ(sweep.specs.size(), 4U);
  EXPECT_TRUE(sweep.specs.back() == Spec(last));
  EXPECT_EQ(sweep.rows, (std::vector<std::int64_t>{1, 4096}));
}

TEST(Shipped, EveryRecordIsEmbeddedOnceAndNamesALegalSchedule) {
  std::size_t in_files = 0;
  for (const std::filesystem::path &path : list_folder(in_project("tuning")))
    if (path.extension() == ".json")
      in_files += records_from_json(read_json_file(path)).size();
  EXPECT_EQ(shipped_records().size(), in_files);

  std::set<std::tuple<std::string, int, std::string, std::size_t>> subjects;
  for (const Record &record : shipped_records()) {
    const std::string spec = changed_fields(record.spec).dump();
    EXPECT_NO_THROW(parse_legal_schedule(record.spec, record.schedule)) << spec << record.schedule;
    EXPECT_TRUE(subjects.emplace(record.gpu.name, record.gpu.multiprocessors, spec, bucket_of(record.rows)).second)
        << spec << " has two records at " << record.rows << " rows";
  }
}

TEST(Shipped, RecordsServeEveryBuiltInModelAsThePluginsPrepareIt) {
  const cuda::GpuModel h200 = {"NVIDIA H200", {9, 0}, 132};
  for (const std::string &model : known_models()) {
    RouterSpec spec = routers_of_model(model).of_layer(std::nullopt).spec;
    for (const DType logits : {DType::F32, DType::BF16}) {
      for (const auto &[guard, ids] :
           {std::pair{Guard::None, DType::I32}, {Guard::Count, DType::I32}, {Guard::Mask, DType::I64}}) {
        std::tie(spec.logits_dtype, spec.guard, spec.ids_dtype) = std::tuple(logits, guard, ids);
        for (const Choice &choice : Chooser(spec, {}, shipped_records()).choices(h200))
          EXPECT_NE(choice.origin, Origin::Heuristic) << model << " with " << name_of(logits) << " logits";
      }
    }
  }
}

TEST(Shipped, EverySweepCanBeRead) {
  const std::vector<std::filesystem::path> paths = list_folder(in_project("tuning/sweeps"));
  ASSERT_FALSE(paths.empty());
  for (const std::filesystem::path &path : paths)
    EXPECT_NO_THROW(read_sweep(path)) << path;
}

} // namespace
} // namespace moegen::test
