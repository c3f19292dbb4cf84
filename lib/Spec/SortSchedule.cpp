#include "Spec/SortSchedule.h"

namespace moegen {
namespace {

constexpr int kMostFusedRows = 64;

double penalty(const SortSpec &spec, const SortSchedule &schedule, std::int64_t rows) {
  const auto slots = static_cast<double>(rows * spec.top_k);
  const bool recount = slots <= 8192;
  const double threads = slots <= 2048 ? 256 : 512;
  // Every block reads the whole table, so more tiles only pay once each has many slots.
  const double tiles = recount ? 64 : std::clamp(std::sqrt(slots * 8 / spec.experts), 32.0, 256.0);
  double fusing = schedule.fused_rows == 0 ? 0 : 10;
  if (rows <= 16)
    fusing = schedule.fused_rows < rows ? 8 : doublings(schedule.fused_rows, std::max(static_cast<double>(rows), 4.0));
  return (schedule.recount == recount ? 0 : 1.5) + doublings(schedule.threads, threads) +
         doublings(schedule.tiles, tiles) + fusing;
}

} // namespace

std::string SortSchedule::name() const {
  return cat("sort-threads", threads, "-tiles", tiles, recount ? "-recount" : "",
             fused_rows > 0 ? cat("-fused", fused_rows) : "");
}

std::optional<SortSchedule> SortSchedule::parse(std::string_view name) {
  return if_named(SortSchedule{number_after(name, "threads"), number_after(name, "tiles"),
                               name.find("-recount") != std::string_view::npos, number_after(name, "fused")},
                  name);
}

int sort_shared_bytes(const SortSpec &spec, int threads, int fused_rows) {
  const int counts = 8 * ceil_div(spec.experts, threads) * threads;
  return counts + 12 * threads + 8 * fused_rows * spec.top_k + 256;
}

const char *objection(const SortSchedule &schedule) {
  if (!is_power_of_two(schedule.threads, 1024) || schedule.threads < kFewestSortThreads)
    return "a sort's block must have 128, 256, 512 or 1024 threads";
  if (!is_power_of_two(schedule.tiles, kMostSortTiles) || schedule.tiles < 16)
    return "a sort's tiles must be a power of two from 16 to 256";
  if (schedule.fused_rows != 0 && (!is_power_of_two(schedule.fused_rows, kMostFusedRows) || schedule.fused_rows < 4))
    return "the rows to fuse must be a power of two from 4 to 64";
  return nullptr;
}

std::vector<SortSchedule> sorts_by_promise(const SortSpec &spec, std::int64_t rows, bool alone) {
  std::vector<SortSchedule> all;
  for (int fused = 0; fused <= (alone ? 0 : kMostFusedRows); fused = std::max(4, 2 * fused))
    for (int threads = kFewestSortThreads; threads <= 1024; threads *= 2)
      for (int tiles = 16; tiles <= kMostSortTiles; tiles *= 2)
        for (const bool recount : {false, true})
          all.push_back({threads, tiles, recount, fused});
  return by_penalty(std::move(all), [&](const SortSchedule &schedule) { return penalty(spec, schedule, rows); });
}

} // namespace moegen
