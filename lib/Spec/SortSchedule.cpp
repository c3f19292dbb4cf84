#include "Spec/SortSchedule.h"

namespace moegen {
namespace {

constexpr int kMostFewRows = 64;

double few_penalty(const SortSchedule &schedule, std::int64_t rows) {
  if (rows > 16)
    return schedule.few_rows == 0 ? 0 : 10;
  // A lone multiprocessor routes a few rows as soon as it does one, but no more.
  return (schedule.few_rows < rows ? 4 : doublings(schedule.few_rows, std::max(static_cast<double>(rows), 4.0))) +
         (schedule.fused == (rows <= 4) ? 0 : 0.4);
}

double penalty(const SortSpec &spec, const SortSchedule &schedule, std::int64_t rows) {
  const auto slots = static_cast<double>(rows * spec.top_k);
  const bool recount = slots <= 8192;
  const double threads = slots <= 8192 ? 256 : 512;
  // Every block reads the whole table, so more tiles only pay once each has many slots.
  const double tiles = std::clamp(std::sqrt(slots * 8 / spec.experts), 32.0, 128.0);
  return (schedule.recount == recount ? 0 : 1.5) + (schedule.late ? 0 : 0.7) + doublings(schedule.threads, threads) +
         doublings(schedule.tiles, tiles) + few_penalty(schedule, rows);
}

} // namespace

std::string SortSchedule::name() const {
  return cat("sort-threads", threads, "-tiles", tiles, recount ? "-recount" : "", late ? "-late" : "",
             few_rows > 0 ? cat(fused ? "-fused" : "-few", few_rows) : "");
}

std::optional<SortSchedule> SortSchedule::parse(std::string_view name) {
  const auto has = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  return if_named(SortSchedule{number_after(name, "threads"), number_after(name, "tiles"), has("-recount"),
                               has("-late"), number_after(name, has("-fused") ? "fused" : "few"), has("-fused")},
                  name);
}

int fused_shared_bytes(const SortSpec &spec, const SortSchedule &schedule) {
  return 8 * schedule.few_rows * spec.top_k + 1024;
}

const char *objection(const SortSpec &spec, const SortSchedule &schedule) {
  if (!is_power_of_two(schedule.threads, 1024) || schedule.threads < kFewestSortThreads)
    return "a sort's block must have 128, 256, 512 or 1024 threads";
  if (!is_power_of_two(schedule.tiles, kMostSortTiles) || schedule.tiles < 16)
    return "a sort's tiles must be a power of two from 16 to 256";
  if (schedule.late && !spec.pdl)
    return "there is no trigger without pdl";
  if (schedule.few_rows != 0 &&
      (!is_power_of_two(schedule.few_rows, kMostFewRows) || schedule.few_rows * spec.top_k > kMostFewSlots))
    return "a few rows must be a power of two up to 64, with at most 256 slots";
  return nullptr;
}

std::vector<SortSchedule> sorts_by_promise(const SortSpec &spec, std::int64_t rows) {
  std::vector<SortSchedule> all;
  for (int few = 0; few <= kMostFewRows; few = std::max(1, 2 * few))
    for (int threads = kFewestSortThreads; threads <= 1024; threads *= 2)
      for (int tiles = 16; tiles <= kMostSortTiles; tiles *= 2)
        for (int switches = 0; switches < (few == 0 ? 4 : 8); ++switches)
          all.push_back({threads, tiles, (switches & 1) != 0, (switches & 2) != 0, few, (switches & 4) != 0});
  return by_penalty(std::move(all), [&](const SortSchedule &schedule) { return penalty(spec, schedule, rows); });
}

} // namespace moegen
