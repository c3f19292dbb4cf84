#include "Tuning/Report.h"

#include <algorithm>
#include <cmath>

#include <llvm/Support/JSON.h>

#include "Kernel/SpecJson.h"
#include "Support/Embedded.h"
#include "Support/Figures.h"
#include "Support/Page.h"
#include "Support/Text.h"

namespace moegen {

EmbeddedFiles embedded_report();

namespace {

// Maps values onto pixels by their logarithm.
struct Axis {
  double lowest, highest, from, to;

  [[nodiscard]] double at(double value) const {
    return std::round(from + (to - from) * std::log(value / lowest) / std::log(highest / lowest));
  }
};

struct Series {
  std::string style;
  std::string label;
  std::vector<std::pair<double, double>> points = {}; // rows and microseconds
};

std::vector<Series> series_of(const std::vector<Outcome> &outcomes) {
  std::vector<Series> all = {{"floor", "floor"}, {"usual", "first candidate"}, {"ours", "winner"}};
  for (const Outcome &outcome : outcomes) {
    all[0].points.emplace_back(outcome.rows, outcome.floor_microseconds);
    if (const auto usual = outcome.candidates.front().microseconds(); usual && outcome.candidates.size() > 1)
      all[1].points.emplace_back(outcome.rows, *usual);
    all[2].points.emplace_back(outcome.rows, median(outcome.winner().samples));
  }
  std::erase_if(all, [](const Series &series) { return series.points.empty(); });
  for (Series &series : all)
    std::ranges::sort(series.points);
  return all;
}

std::string grid(const Axis &x, const Axis &y, const Series &floor) {
  std::string svg;
  for (int power = std::ilogb(y.lowest) + 1; std::ldexp(1, power) <= y.highest; ++power) {
    const double level = y.at(std::ldexp(1, power));
    svg += cat("<line x1='", x.from, "' x2='", x.to, "' y1='", level, "' y2='", level, "'/><text x='", x.from - 8,
               "' y='", level + 4, "' text-anchor='end'>", std::ldexp(1, power), " µs</text>\n");
  }
  for (const auto &point : floor.points)
    svg += cat("<text x='", x.at(point.first), "' y='", y.from + 18, "' text-anchor='middle'>",
               std::llround(point.first), "</text>\n");
  return cat(svg, "<text x='", (x.from + x.to) / 2, "' y='", y.from + 38, "' text-anchor='middle'>rows</text>\n");
}

std::string plot(const std::vector<Outcome> &outcomes) {
  const std::vector<Series> all = series_of(outcomes);
  const Axis x = {all[0].points.front().first / 1.5, all[0].points.back().first * 1.5, 70, 860};
  Axis y = {HUGE_VAL, 0, 300, 35};
  for (const Series &series : all) {
    for (const auto &point : series.points) {
      y.lowest = std::min(y.lowest, point.second / 1.5);
      y.highest = std::max(y.highest, point.second * 1.5);
    }
  }
  std::string svg = "<svg viewBox='0 0 880 345' role='img' aria-label='Time against rows'>\n" + grid(x, y, all[0]);
  double legend = x.from + 15;
  for (const Series &series : all) {
    std::string line;
    svg += cat("<g class='", series.style, "'><text x='", legend, "' y='16'>● ", series.label, "</text>");
    for (const auto &[rows, time] : series.points) {
      line += cat(x.at(rows), ',', y.at(time), ' ');
      svg += cat("<circle r='3.5' cx='", x.at(rows), "' cy='", y.at(time), "'><title>", decimals(time, 2),
                 " µs</title></circle>");
    }
    svg += cat("<polyline points='", line, "'/></g>\n");
    legend += 30 + 7.0 * static_cast<double>(series.label.size());
  }
  return svg + "</svg>\n";
}

// What follows are the values of report.html.
llvm::json::Object values_of(const Candidate &candidate) {
  const std::optional<double> time = candidate.microseconds();
  return llvm::json::Object{{"fate", std::string(fate_name(candidate.fate))},
                            {"schedule", candidate.schedule.name()},
                            {"registers", candidate.build.registers > 0 ? cat(candidate.build.registers) : ""},
                            {"time", time ? decimals(*time, 2) : ""},
                            {"samples", cat(candidate.samples.size())},
                            {"won", candidate.fate == Fate::Won},
                            {"why", candidate.why}};
}

llvm::json::Object values_of(const Outcome &outcome) {
  std::vector<Candidate> sorted = outcome.candidates;
  std::ranges::sort(sorted, {}, [](const Candidate &candidate) {
    return std::tuple(candidate.fate != Fate::Won, candidate.microseconds().value_or(HUGE_VAL), candidate.schedule);
  });
  llvm::json::Array candidates;
  for (const Candidate &candidate : sorted)
    candidates.push_back(values_of(candidate));
  const auto wrong = std::ranges::count(sorted, Fate::Wrong, &Candidate::fate);
  const double time = median(outcome.winner().samples);
  return llvm::json::Object{{"rows", cat(outcome.rows)},
                            {"winner", outcome.winner().schedule.name()},
                            {"time", decimals(time, 2)},
                            {"floor", decimals(outcome.floor_microseconds, 2)},
                            {"over_floor", decimals(time / outcome.floor_microseconds, 2)},
                            {"summary", cat(counted(outcome.rows, "row"), ": ", counted(sorted.size(), "candidate"))},
                            {"wrong", wrong > 0 ? llvm::json::Value(cat(wrong)) : false},
                            {"candidates", std::move(candidates)}};
}

llvm::json::Object values_of(const Measurements::Router &measured) {
  const Spec &spec = measured.spec;
  const Json changed = changed_fields(spec);
  std::vector<std::string> fields;
  for (const auto &[name, value] : changed.items())
    fields.push_back(cat(name, '=', value.dump()));
  llvm::json::Array outcomes;
  for (const Outcome &outcome : measured.outcomes)
    outcomes.push_back(values_of(outcome));
  const std::string_view kind = spec->kind().name;
  return llvm::json::Object{{"title", cat(kind, spec->shape() == kind ? "" : ' ' + spec->shape())},
                            {"fields", join(fields, " ")},
                            {"plot", plot(measured.outcomes)},
                            {"outcomes", std::move(outcomes)}};
}

} // namespace

std::string html_report(const Measurements &measured) {
  llvm::json::Array specs;
  for (const Measurements::Router &router : measured.routers)
    specs.push_back(values_of(router));
  const llvm::json::Value values =
      llvm::json::Object{{"device", measured.device}, {"version", MOEGEN_VERSION}, {"specs", std::move(specs)}};
  return fill_page(embedded_report().front().text, values);
}

} // namespace moegen
