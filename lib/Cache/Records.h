// Tuning records: which schedule was fastest for a spec, on a GPU, at a row count.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "Cache/CubinCache.h"
#include "Cuda/GpuModel.h"
#include "Kernel/Spec.h"
#include "Support/Json.h"

namespace moegen {

struct Record {
  cuda::GpuModel gpu;
  Spec spec;               // as of_kernels() gives it
  std::int64_t rows = 1;   // that were timed; the record serves their bucket
  std::string schedule{};  // by name, which a later release may not know
  double microseconds = 0; // 0 if it is not known

  // Equal for records of one GPU, spec and bucket, and fit for a file's name.
  [[nodiscard]] std::string subject() const;
};

Json records_to_json(std::span<const Record> records);
std::vector<Record> records_from_json(const Json &json);

// Those of tuning/, which are embedded in the library.
const std::vector<Record> &shipped_records();

// The user's records. Each has a file of its own, so writers need no lock and cannot lose each other's.
class RecordStore {
public:
  explicit RecordStore(const std::optional<std::filesystem::path> &root = cache_folder())
      : folder_(root, CacheFolder::kRecords) {}

  [[nodiscard]] const CacheFolder &folder() const { return folder_; }

  // These warn of a file that is damaged or of a later release, and leave it as it is.
  [[nodiscard]] std::vector<Record> with_shape_of(const Spec &spec, IfUnreadable policy = IfUnreadable::Skip) const;
  [[nodiscard]] std::vector<Record> all(IfUnreadable policy = IfUnreadable::Skip) const;
  [[nodiscard]] std::optional<Record> on_subject_of(const Record &record,
                                                    IfUnreadable policy = IfUnreadable::Skip) const;

  // Throws, saying what to do, if records cannot be saved.
  void require_writable() const;
  // It replaces the one on the same subject.
  [[nodiscard]] Draft draft(const Record &record) const;
  void save(const Record &record) const;
  // Removes those that this release or an earlier one wrote, and returns their number.
  [[nodiscard]] int clear() const;

private:
  [[nodiscard]] std::filesystem::path writable_folder() const;

  CacheFolder folder_;
};

} // namespace moegen
