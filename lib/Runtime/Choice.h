// Which schedule a launch uses. Nothing here measures anything.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "Cache/Records.h"
#include "Kernel/Buckets.h"
#include "Kernel/Scheduling.h"

namespace moegen {

// In order of preference.
enum class Origin : std::uint8_t { User, Shipped, Nearest, Heuristic };

struct Choice {
  Schedule schedule;
  Origin origin = Origin::Heuristic;
  std::string reason = "heuristic"; // for people
  bool is_tuned = false;            // for this very spec and GPU, though perhaps in a neighbouring bucket
};

std::string_view origin_name(Origin origin);

class Chooser {
public:
  // From the user's records and the shipped ones; from none, if MOEGEN_TUNING is "off".
  explicit Chooser(const Spec &spec);
  Chooser(const Spec &spec, std::span<const Record> users, std::span<const Record> shipped);

  [[nodiscard]] PerBucket<Choice> choices(const cuda::GpuModel &gpu) const;
  [[nodiscard]] PerBucket<Schedule> schedules(const cuda::GpuModel &gpu) const;
  // All that could be chosen for a GPU that runs this architecture's code.
  [[nodiscard]] PerBucket<std::set<Schedule>> possible(cuda::Arch arch) const;

private:
  struct Option {
    Record record;
    Schedule schedule;
    Origin source;
    double spec_distance;

    [[nodiscard]] double distance_in(std::size_t bucket) const;
  };

  void consider(std::span<const Record> records, Origin source);

  Spec spec_;
  // None, or that of the spec's simpler form.
  std::vector<Chooser> simpler_;
  std::vector<Option> options_;
};

} // namespace moegen
