// Files that users keep, and those that ship. A sample in tests/Formats never changes: a new version gets a new one.
#include <set>

#include "Common/Assertions.h"
#include "Runtime/Choice.h"
#include "Runtime/Export.h"
#include "Runtime/Manifest.h"
#include "Spec/SpecJson.h"
#include "Support/Files.h"
#include "Tuning/Sweep.h"

namespace moegen::test {
namespace {

std::filesystem::path in_project(std::string_view path) { return std::filesystem::path(MOEGEN_SOURCE_DIR) / path; }

RouterSpec sample_spec() {
  return std::get<RouterSpec>(
      kernel_spec(RouterSpec{.experts = 24, .top_k = 3, .score = "sigmoid", .logits_dtype = DType::BF16}));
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
  EXPECT_TRUE(kernel_spec(entries[1].spec) == AnySpec(sample_spec()));
  EXPECT_EQ(entries[1].schedule.value().name(), "warp-rows2-vec1");
}

TEST(StoredFormats, SweepOfVersion1) {
  const Sweep sweep = read_sweep(in_project("tests/Formats/sweep-v1.json"));
  RouterSpec last = sample_spec();
  last.pdl = false;
  ASSERT_EQ(sweep.specs.size(), 4U);
  EXPECT_TRUE(sweep.specs.back() == AnySpec(last));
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

TEST(Shipped, EverySweepCanBeRead) {
  const std::vector<std::filesystem::path> paths = list_folder(in_project("tuning/sweeps"));
  ASSERT_FALSE(paths.empty());
  for (const std::filesystem::path &path : paths)
    EXPECT_NO_THROW(read_sweep(path)) << path;
}

} // namespace
} // namespace moegen::test
