#include "Kinds/Sort/Schedule.h"

#include "Support/Text.h"

namespace moegen {
namespace {

// Lanes that pad one expert's last block, as in the templates.
constexpr int kPaddingTeam = 8;
// However few the experts are, they may have many blocks to list.
constexpr int kFewestTableThreads = 1024;

std::int64_t most_recounted_rows(const SortSpec &spec) { return kMostRecountedSlots / spec.top_k; }

std::string spelling_of(const Part &part) {
  const auto [threads, tiles, recount, late, few_rows, fused] = part.as<SortSchedule>();
  return cat("sort-threads", threads, "-tiles", tiles, recount ? "-recount" : "", late ? "-late" : "",
             few_rows > 0 ? cat(fused ? "-fused" : "-few", few_rows) : "");
}

Part reading_of(std::string_view name) {
  const int fused_rows = number_after(name, "fused");
  return Part::of(SortSchedule{number_after(name, "threads"), number_after(name, "tiles"), has_word(name, "recount"),
                               has_word(name, "late"), number_after(name, "few", fused_rows), fused_rows > 0});
}

bool has_rows_to_fuse(const Part &part) {
  const auto schedule = part.as<SortSchedule>();
  return !schedule.fused || schedule.few_rows > 0;
}

double few_penalty(const SortSchedule &schedule, std::int64_t rows) {
  if (rows > 16)
    return schedule.few_rows == 0 ? 0 : 10;
  // A lone multiprocessor routes a few rows as soon as it does one, but no more.
  return (schedule.few_rows < rows ? 4 : doublings(schedule.few_rows, std::max(static_cast<double>(rows), 4.0))) +
         (schedule.fused == (rows <= 4) ? 0 : 0.4);
}

} // namespace

const Space &SortSchedule::space() {
  static const Space space = {.prefix = "sort",
                              .knobs = {{"threads", {kFewestSortThreads, 256, 512, 1024}},
                                        {"tiles", {16, 32, 64, 128, kMostSortTiles}},
                                        {"recount"},
                                        late_trigger(),
                                        {"few", {0, 1, 2, 4, 8, 16, 32, 64}},
                                        {"fused"}},
                              .print = spelling_of,
                              .read = reading_of,
                              .admits = has_rows_to_fuse};
  return space;
}

int padding_blocks(const SortSpec &spec, int threads) {
  const int experts = local_experts(spec);
  const int for_tables = std::max(experts * static_cast<int>(kTableBlockSizes.size()), kFewestTableThreads);
  const int for_experts = experts * (has_block_size(spec) ? kPaddingTeam : 1);
  return std::min(16, ceil_div(spec.sort_block_tables ? for_tables : for_experts, threads));
}

int fused_shared_bytes(const SortSpec &spec, const SortSchedule &schedule) {
  // The counters are rounded up to a whole number for each of at most 1024 threads.
  const int counters = spec.sort == Sort::Ranks ? sort_counters(spec) + 1024 : 0;
  return 8 * (schedule.few_rows * spec.top_k + counters) + 1024;
}

const char *sort_objection(const SortSpec &spec, const SortSchedule &schedule) {
  return schedule.few_rows * spec.top_k > kMostFewSlots ? "a few rows must have at most 256 slots" : nullptr;
}

std::vector<const Space *> SortDefinition::spaces() const { return {&SortSchedule::space()}; }

const char *SortDefinition::objection(const Schedule &schedule, const Target & /*target*/) const {
  const auto chosen = schedule.get<SortSchedule>();
  if (!chosen)
    return nullptr;
  return chosen->fused ? "there is no router to fuse the sort with" : sort_objection(spec(), *chosen);
}

double SortDefinition::penalty(const Part &part, std::int64_t rows, const Target & /*target*/) const {
  const auto schedule = part.as<SortSchedule>();
  const auto slots = static_cast<double>(rows * spec().top_k);
  const bool recount = slots <= 8192;
  const double threads = slots <= 8192 ? 256 : 512;
  // Every block reads the whole table, so more tiles only pay once each has many slots.
  const double tiles = std::clamp(std::sqrt(slots * 8 / local_experts(spec())), 32.0, 128.0);
  return (schedule.recount == recount ? 0 : 1.5) + (schedule.late ? 0 : 0.7) + doublings(schedule.threads, threads) +
         doublings(schedule.tiles, tiles) + few_penalty(schedule, rows);
}

// With no rows too, for its totals.
std::vector<Launch> SortDefinition::launches(const Schedule &schedule, std::int64_t rows,
                                             const Target & /*target*/) const {
  const auto launch = [&](std::string_view task, const SortSchedule &own, const Extent &blocks) {
    return Launch{.spec = of_kernels(),
                  .schedule = Schedule::of(own),
                  .task = task,
                  .name = cat("moe_", task, "_e", spec().experts, "_k", spec().top_k),
                  .purpose = task == kCountTask ? "how many slots each expert has in each tile"
                                                : "the slots in the order of their experts",
                  .threads = own.threads,
                  .blocks = blocks,
                  .most_rows = own.few_rows > 0 ? own.few_rows : kMostRows};
  };
  const SortSchedule chosen = schedule.get<SortSchedule>().value();
  if (rows > 0 && rows <= chosen.few_rows)
    return {launch(kSortFewTask, {.threads = kMostFewSlots, .few_rows = chosen.few_rows}, 1)};
  const SortSchedule tiled = {chosen.threads, chosen.tiles,
                              rows == 0 || (chosen.recount && rows <= most_recounted_rows(spec())), chosen.late};
  const Extent tiles = min(ceil_div(Extent::rows() * spec().top_k, tiled.threads), tiled.tiles);
  const Launch sort = launch(kSortTask, tiled, tiles + padding_blocks(spec(), tiled.threads));
  return tiled.recount ? std::vector{sort} : std::vector{launch(kCountTask, tiled, tiles), sort};
}

std::set<std::int64_t> SortDefinition::switching_rows(const Schedule &schedule) const {
  const SortSchedule chosen = schedule.get<SortSchedule>().value();
  std::set<std::int64_t> rows = {chosen.few_rows, chosen.recount ? most_recounted_rows(spec()) : 0};
  rows.erase(0);
  return rows;
}

} // namespace moegen
