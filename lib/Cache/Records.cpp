#include "Cache/Records.h"

#include <algorithm>
#include <cmath>
#include <fnmatch.h>
#include <limits>
#include <ranges>

#include "Kernel/Buckets.h"
#include "Kinds/Registry.h"
#include "Support/Embedded.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Support/Hash.h"

namespace fs = std::filesystem;

namespace moegen {

EmbeddedFiles embedded_records();

namespace {

constexpr int kRecordsVersion = 1;
constexpr std::size_t kLongestGpuName = 256;
constexpr std::size_t kHashDigits = 16; // in a subject

Json gpu_to_json(const cuda::GpuModel &gpu) {
  return {{"name", gpu.name}, {"arch", gpu.arch.name()}, {"multiprocessors", gpu.multiprocessors}};
}

void read_router(const Json &router, std::vector<Record> &records) {
  const Json &gpu = member(router, "gpu");
  const cuda::GpuModel model = {as_string(member(gpu, "name"), "name"),
                                cuda::Arch::parse(as_string(member(gpu, "arch"), "arch")),
                                as_int(member(gpu, "multiprocessors"), "multiprocessors")};
  check_keys(router, {"gpu", "spec", "winners"});
  check_keys(gpu, {"name", "arch", "multiprocessors"});
  check_range("multiprocessors", model.multiprocessors, 0, std::numeric_limits<int>::max());
  if (model.name.size() > kLongestGpuName) // each winner has a copy
    refuse("the GPU's name is longer than the limit of ", kLongestGpuName, " bytes");
  Record record = {model, stored_spec_from_json(member(router, "spec"))};
  for (const Json &winner : as_list(member(router, "winners"), "winners")) {
    record.rows = as_rows(member(winner, "rows"), "rows");
    record.schedule = as_string(member(winner, "schedule"), "schedule");
    const Json time = winner.value("us", Json()); // only for people
    record.microseconds = time.is_number() ? time.get<double>() : 0;
    check_keys(winner, {"rows", "schedule", "us"});
    records.push_back(record);
  }
}

// Opening a pipe would wait for ever.
bool is_record_file(const fs::path &path) {
  std::error_code unknown;
  return path.extension() == ".json" && !fs::is_other(path, unknown) && !fs::is_directory(path, unknown);
}

void read_files(const std::vector<fs::path> &paths, IfUnreadable policy, std::vector<Record> &records) {
  for (const fs::path &path : paths | std::views::filter(is_record_file)) {
    bool was_read = false;
    try {
      const std::string text = read_text_file(path);
      was_read = true;
      for (const Record &record : blaming(path.string(), [&] { return records_from_json(parse_json(text)); })) {
        // A record from when its bucket was wider has another name, and yields to one that was saved since.
        const bool supersedes = path.stem().string().starts_with(record.subject() + '-');
        const auto is_twin = [&](const Record &other) {
          return other.gpu == record.gpu && other.spec == record.spec &&
                 bucket_of(other.rows) == bucket_of(record.rows);
        };
        records.insert(supersedes ? std::ranges::find_if(records, is_twin) : records.end(), record);
      }
    } catch (const Error &error) {
      if (is_absent(path)) // another process has removed it
        continue;
      if (policy == IfUnreadable::RefuseDamageToo || (!was_read && policy == IfUnreadable::Refuse))
        throw;
      warn_once(path, cat("skipping a tuning record: ", error.what()));
    }
  }
}

// As RecordStore::draft names them. The cache's folder may be one that holds other work too.
bool has_name_of_record(const fs::path &path) {
  const std::string pattern = std::string(kHashDigits, '?') + "-rows[0-9]*-v[0-9]*.json";
  return ::fnmatch(pattern.c_str(), path.filename().c_str(), 0) == 0;
}

// Whole JSON that cannot be read here: of a newer version, or with a spec that has newer fields.
bool may_be_newer(const fs::path &path) {
  const std::string text = read_text_file(path);
  bool is_json = false;
  try {
    const Json json = parse_json(text);
    is_json = true;
    records_from_json(json);
    return false;
  } catch (const Error &) {
    return is_json;
  }
}

} // namespace

std::string Record::subject() const {
  return cat(hash_hex(to_text({gpu_to_json(gpu), changed_fields(spec)})).substr(0, kHashDigits), "-rows",
             kBuckets[bucket_of(rows)].typical_rows);
}

Json records_to_json(std::span<const Record> records) {
  Json routers = Json::array();
  const Record *previous = nullptr;
  for (const Record &record : records) {
    if (previous == nullptr || previous->gpu != record.gpu || previous->spec != record.spec)
      routers.push_back(
          {{"gpu", gpu_to_json(record.gpu)}, {"spec", changed_fields(record.spec)}, {"winners", Json::array()}});
    Json winner = {{"rows", record.rows}, {"schedule", record.schedule}};
    if (record.microseconds != 0)
      winner["us"] = std::round(record.microseconds * 100) / 100;
    routers.back()["winners"].push_back(winner);
    previous = &record;
  }
  return {{"version", kRecordsVersion}, {"routers", routers}};
}

std::vector<Record> records_from_json(const Json &json) {
  check_version(member(json, "version"), kRecordsVersion);
  check_keys(json, {"version", "routers"});
  std::vector<Record> records;
  for (const Json &router : as_list(member(json, "routers"), "routers"))
    read_router(router, records);
  return records;
}

const std::vector<Record> &shipped_records() {
  static const std::vector<Record> records = [] {
    std::vector<Record> all;
    for (const EmbeddedFile &file : embedded_records())
      std::ranges::move(records_from_json(parse_json(file.text)), std::back_inserter(all));
    return all;
  }();
  return records;
}

std::vector<Record> RecordStore::with_shape_of(const Spec &spec, IfUnreadable policy) const {
  std::vector<Record> records;
  read_files(folder_.list(policy, spec->shape()), policy, records);
  return records;
}

std::vector<Record> RecordStore::all(IfUnreadable policy) const {
  std::vector<Record> records;
  for (const fs::path &shape : folder_.list(policy))
    if (std::error_code unknown; fs::is_directory(shape, unknown) || unknown)
      read_files(folder_.list(policy, shape.filename()), policy, records);
  return records;
}

std::optional<Record> RecordStore::on_subject_of(const Record &record, IfUnreadable policy) const {
  const std::string subject = record.subject();
  for (const Record &stored : with_shape_of(record.spec, policy))
    if (stored.subject() == subject)
      return stored;
  return std::nullopt;
}

fs::path RecordStore::writable_folder() const {
  return blaming("tuning records cannot be saved (set MOEGEN_CACHE_DIR to a writable folder)",
                 [&] { return folder_.to_write(); });
}

void RecordStore::require_writable() const { std::ignore = writable_folder(); }

void RecordStore::save(const Record &record) const {
  draft(record).commit();
  folder_.remove_stale_drafts();
}

Draft RecordStore::draft(const Record &record) const {
  const fs::path folder = writable_folder() / record.spec->shape();
  make_folders(folder);
  // The version in the name keeps this release from replacing a later one's record.
  return {folder / cat(record.subject(), "-v", kRecordsVersion, ".json"), to_text(records_to_json({&record, 1})),
          Draft::Flush::Yes};
}

int RecordStore::clear() const {
  int count = 0;
  folder_.remove_stale_drafts();
  for (const fs::path &folder : folder_.list(IfUnreadable::Skip)) {
    for (const fs::path &path : list_folder(folder)) {
      if (std::error_code gone; path.extension() != ".json" || !fs::is_regular_file(path, gone))
        continue;
      std::error_code failure;
      if (!has_name_of_record(path))
        warn_once(path, cat("leaving ", path.string(), ", which moe-gen did not write"));
      else if (may_be_newer(path))
        warn_once(path, cat("leaving ", path.string(), ", which a newer moe-gen may have written"));
      else if (fs::remove(path, failure))
        ++count;
      if (failure)
        refuse("cannot remove ", path.string(), ": ", failure.message());
    }
  }
  return count;
}

} // namespace moegen
