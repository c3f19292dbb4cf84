#include "Tuning/Report.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "Spec/Names.h"
#include "Spec/SpecJson.h"
#include "Support/Text.h"

namespace moegen {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>moe-gen report</title>
<style>
:root { color-scheme: light dark; --ours: #2f7de1; --usual: #d9822b; --faint: #8885; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem;
  background: Canvas; }
h2 { margin-top: 2.5rem; } p code { overflow-wrap: anywhere; } td code, th { white-space: nowrap; }
figure { margin: 0; overflow-x: auto; } figure > * { min-width: 42rem; }
table { border-collapse: collapse; margin: .5rem 0 1rem; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .6rem; text-align: left; border-bottom: 1px solid var(--faint); }
.number { text-align: right; } .won { font-weight: 600; } .wrong { color: #d33; }
summary { cursor: pointer; padding: .2rem 0; }
svg { width: 100%; font-size: 12px; } svg text { fill: currentColor; } svg line { stroke: var(--faint); }
svg polyline { fill: none; stroke: currentColor; stroke-width: 2; } svg circle { fill: currentColor; }
.ours { color: var(--ours); } .usual { color: var(--usual); } .floor { color: #888; stroke-dasharray: 5 4; }
</style>
)";

std::string escaped(std::string text) {
  for (const auto &[letter, entity] : {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}})
    text = replace_all(text, letter, entity);
  return text;
}

std::string hundredths(double value) { return cat(std::fixed, std::setprecision(2), value); }

std::string counted(std::size_t count, std::string_view noun) { return cat(count, ' ', noun, count == 1 ? "" : "s"); }

// On a narrow screen it scrolls sideways, and is not squeezed.
std::string figure(const std::string &html) { return "<figure>" + html + "</figure>\n"; }

std::string heading(const AnySpec &spec) {
  const Json changed = changed_fields(spec);
  std::vector<std::string> fields;
  for (const auto &[name, value] : changed.items())
    fields.push_back(cat(name, '=', value.dump()));
  const std::optional<RouterSpec> router = router_of(spec);
  const std::string title =
      router ? cat(router->top_k, " of ", router->experts, " experts, ", name_of(router->logits_dtype), " logits")
             : cat("The ", kKinds[spec.index()]);
  return cat("<h2>", title, "</h2>\n<p><code>", escaped(join(fields, " ")), "</code></p>\n");
}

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
      svg += cat("<circle r='3.5' cx='", x.at(rows), "' cy='", y.at(time), "'><title>", hundredths(time),
                 " µs</title></circle>");
    }
    svg += cat("<polyline points='", line, "'/></g>\n");
    legend += 30 + 7.0 * static_cast<double>(series.label.size());
  }
  return svg + "</svg>\n";
}

std::string number(const std::string &text) { return "<td class='number'>" + text + "</td>"; }

std::string winners(const std::vector<Outcome> &outcomes) {
  std::string html = "<table><tr><th class='number'>rows<th>winner<th class='number'>µs<th class='number'>floor µs"
                     "<th class='number'>over floor</tr>\n";
  for (const Outcome &outcome : outcomes) {
    const double time = median(outcome.winner().samples);
    html += cat("<tr>", number(cat(outcome.rows)), "<td><code>", outcome.winner().schedule.name(), "</code></td>",
                number(hundredths(time)), number(hundredths(outcome.floor_microseconds)),
                number(hundredths(time / outcome.floor_microseconds)), "</tr>\n");
  }
  return html + "</table>\n";
}

std::string candidates(const Outcome &outcome) {
  std::vector<Candidate> sorted = outcome.candidates;
  std::ranges::sort(sorted, {}, [](const Candidate &candidate) {
    return std::tuple(candidate.fate != Fate::Won, candidate.microseconds().value_or(HUGE_VAL), candidate.schedule);
  });
  std::string html = "<table><tr><th>schedule<th class='number'>registers<th class='number'>µs"
                     "<th class='number'>samples<th>outcome</tr>\n";
  for (const Candidate &candidate : sorted) {
    const std::optional<double> time = candidate.microseconds();
    html += cat("<tr class='", fate_name(candidate.fate), "'><td><code>", candidate.schedule.name(), "</code></td>",
                number(candidate.build.registers > 0 ? cat(candidate.build.registers) : ""),
                number(time ? hundredths(*time) : ""), number(cat(candidate.samples.size())), "<td>",
                candidate.fate == Fate::Won ? "won: " : "", escaped(candidate.why), "</td></tr>\n");
  }
  const auto wrong = std::ranges::count(sorted, Fate::Wrong, &Candidate::fate);
  return cat("<details><summary>", counted(outcome.rows, "row"), ": ", counted(sorted.size(), "candidate"),
             wrong > 0 ? cat(", <span class='wrong'>", wrong, " wrong</span>") : "", "</summary>\n",
             figure(html + "</table>"), "</details>\n");
}

} // namespace

std::string html_report(const Measurements &measured) {
  std::string html = cat(kHead, "<h1>Routing on ", escaped(measured.device), "</h1>\n<p>moe-gen ", MOEGEN_VERSION,
                         ". Times are medians for one launch of 100 chained in a CUDA graph. The floor is a kernel "
                         "that moves the same bytes and computes nothing. In tuning, the first candidate is the "
                         "heuristic's.</p>\n");
  if (measured.routers.empty())
    html += "<p>Nothing was left to time.</p>\n";
  for (const auto &[spec, outcomes] : measured.routers) {
    html += heading(spec) + figure(plot(outcomes)) + figure(winners(outcomes));
    for (const Outcome &outcome : outcomes)
      html += candidates(outcome);
  }
  return html + "</html>\n";
}

} // namespace moegen
