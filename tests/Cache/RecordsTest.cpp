#include "Cache/Records.h"

#include <thread>

#include "Common/Assertions.h"
#include "Common/Routers.h"
#include "Kinds/Registry.h"
#include "Kinds/Router/Spec.h"
#include "Support/Files.h"

namespace moegen::test {
namespace {

class RecordsTest : public testing::Test {
protected:
  static Record record(std::int64_t rows, const std::string &schedule, const std::string &gpu = "A") {
    return {{gpu, {9, 0}, 132}, Spec(RouterSpec{.experts = 8, .top_k = 2})->of_kernels(), rows, schedule, 1.5};
  }

  const TemporaryFolder folder;
  const RecordStore store{folder.path()};
  const std::filesystem::path shape_folder = folder / "tuning/e8-k2";
};

TEST_F(RecordsTest, SurviveTheirText) {
  std::vector<Record> records = {record(1, "first"), record(16, "second"), record(1, "third", "B \"2\"")};
  for (const char *fields : {"{}", R"({"groups_kept": 8, "group_top": 1})", R"({"bias": "none", "group_top": 2})",
                             R"({"logits_dtype": "bf16", "guard": "mask", "pdl": false, "epsilon": 0.1})"})
    records.push_back({{"A", {12, 1}, 48}, Spec(model_with("deepseek-v3", fields))->of_kernels(), 7, "fourth", 0.25});

  const std::vector<Record> read = records_from_json(parse_json(to_text(records_to_json(records))));
  ASSERT_EQ(read.size(), records.size());
  const auto facts = [](const Record &of) { return std::tie(of.gpu, of.spec, of.rows, of.schedule, of.microseconds); };
  for (std::size_t i = 0; i < read.size(); ++i)
    EXPECT_TRUE(facts(read[i]) == facts(records[i])) << i;
}

TEST_F(RecordsTest, SavingReplacesOnlyTheSameSubject) {
  Record other_spec = record(1, "kept");
  other_spec.spec = other_spec.spec->with({{"pdl", false}});
  for (const Record &each :
       {record(1, "old"), record(16, "kept"), record(1, "kept", "B"), other_spec, record(2, "new")})
    store.save(each);
  EXPECT_EQ(store.on_subject_of(record(1, "")).value().schedule, "new");
  EXPECT_EQ(std::ranges::count(store.all(), "kept", &Record::schedule), 3);
  EXPECT_EQ(store.clear(), 4);
  EXPECT_TRUE(store.all().empty());
}

TEST_F(RecordsTest, DamagedAndNewerOnesAreSkippedAndLeftAsTheyAre) {
  const std::map<std::string, std::string> files = {
      {"cut.json", to_text(records_to_json(std::vector{record(1, "cut")})).substr(0, 200)},
      {"empty.json", ""},
      {"list.json", "[1]"},
      {"shapeless.json", R"({"version": 1, "routers": [{"gpu": 3}]})"},
      {"newer.json", R"({"version": 2, "winners": {}})"}};
  make_folders(shape_folder);
  for (const auto &[name, text] : files)
    write_file(shape_folder / name, text);

  store.save(record(1, "sound"));
  testing::internal::CaptureStderr();
  EXPECT_EQ(store.all().size(), 1U);
  const std::string warnings = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(contains(warnings, "upgrade moe-gen"));
  for (const auto &[name, text] : files) {
    EXPECT_TRUE(contains(warnings, name));
    EXPECT_EQ(read_text_file(shape_folder / name), text);
  }
}

TEST_F(RecordsTest, AFieldThatWouldBeDroppedIsRefused) {
  const Json sound = records_to_json(std::vector{record(1, "sound")});
  for (const std::string place : {"", "/routers/0", "/routers/0/gpu", "/routers/0/winners/0"}) {
    Json json = sound;
    json[Json::json_pointer(place + "/typo")] = 1;
    EXPECT_TRUE(refuses("unknown field 'typo'", [&] { records_from_json(json); })) << place;
  }
}

TEST_F(RecordsTest, ANegativeNumberOfMultiprocessorsIsRefused) {
  Json json = records_to_json(std::vector{record(1, "sound")});
  json["routers"][0]["gpu"]["multiprocessors"] = -1;
  EXPECT_TRUE(refuses("multiprocessors must be from 0", [&] { records_from_json(json); }));
}

TEST_F(RecordsTest, WritersAtOnceLoseNothingAndShowNoHalfRecord) {
  constexpr int kWriters = 8;
  const auto write = [&](const std::string &name) {
    for (int round = 0; round < 5; ++round) {
      store.save(record(1, name));
      store.save(record(1, name, name));
      EXPECT_TRUE(store.on_subject_of(record(1, "")));
    }
  };
  std::vector<std::jthread> writers(kWriters);
  for (int writer = 0; writer < kWriters; ++writer)
    writers[writer] = std::jthread(write, std::to_string(writer));
  writers.clear();
  EXPECT_EQ(store.all().size(), kWriters + 1U);
  EXPECT_EQ(list_folder(shape_folder).size(), kWriters + 1U);
}

TEST_F(RecordsTest, WithNowhereToWriteThereAreNoneAndSavingSaysWhatToDo) {
  write_file(folder / "file", "");
  for (const RecordStore &nowhere : {RecordStore(std::nullopt), RecordStore(folder / "file")}) {
    EXPECT_TRUE(nowhere.with_shape_of(record(1, "").spec).empty());
    EXPECT_TRUE(refuses("set MOEGEN_CACHE_DIR", [&] { nowhere.save(record(1, "")); }));
  }
}

} // namespace
} // namespace moegen::test
