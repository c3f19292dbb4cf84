// Which schedule a launch uses. Nothing here measures anything.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "Runtime/Records.h"
#include "Spec/Buckets.h"
#include "Spec/Schedule.h"

namespace moegen {

// In order of preference.
enum class Origin : std::uint8_t { User, Shipped, Nearest, Heuristic };

struct Choice {
  Schedule schedule;
  Origin origin = Origin::Heuristic;
  std::string reason = "heuristic"; // for people
};

std::string_view origin_name(Origin origin);

class Chooser {
public:
  // From the user's records and the shipped ones; from none, if MOEGEN_TUNING is "off".
  explicit Chooser(const AnySpec &spec);
  Chooser(const AnySpec &spec, std::span<const Record> users, std::span<const Record> shipped);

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
  };

  void consider(std::span<const Record> records, Origin source);

  AnySpec spec_;
  // Of a router with one part fewer, if it has several. Its choices fill in where the whole has no record.
  std::vector<Chooser> simpler_;
  std::vector<Option> options_;
};

} // namespace moegen
