#include "Distributions/LongCsv.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "Distributions/CsvCells.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr std::array kValueWords = {"count", "load", "tokens", "hits", "freq", "share", "prob", "weight", "value"};
// Rows that differ in such a column are parts of one load.
constexpr std::array kPartWords = {"step", "pass", "iter", "batch", "rank", "gpu"};

template <class Words> bool mentions_any(const std::string &cell, const Words &words) {
  return std::ranges::any_of(words, [&](const char *word) { return mentions(cell, word); });
}

struct Columns {
  std::vector<std::size_t> layers, experts, values, parts, others;

  explicit Columns(const CsvRow &header) {
    for (std::size_t column = 0; column < header.cells.size(); ++column)
      if (!header.cells[column].empty()) // else a data frame's index
        kind_of(header.cells[column]).push_back(column);
    if (values.empty())
      values = others;
  }

private:
  std::vector<std::size_t> &kind_of(const std::string &name) {
    if (has_digit(name))
      return others;
    if (mentions_any(name, kValueWords))
      return values;
    if (mentions(name, "layer") != mentions(name, "expert"))
      return mentions(name, "layer") ? layers : experts;
    return mentions_any(name, kPartWords) ? parts : others;
  }
};

int index_in(const std::string &cell, std::string_view what, int most) {
  const std::size_t first = std::min(cell.find_first_of(kDigits), cell.size());
  const std::size_t last = std::min(cell.find_first_not_of(kDigits, first), cell.size());
  const bool has_one_number = cell.find_first_of(kDigits, last) == std::string::npos;
  const std::optional<double> number =
      is_number(cell) || !has_one_number ? number_in(cell) : number_in(cell.substr(first, last - first));
  if (!number || *number != std::floor(*number) || *number < 0 || *number > most)
    refuse(what, " must be a whole number from 0 to ", most, ", not ", quote(cell));
  return static_cast<int>(*number);
}

// Rows are often left out where the count is 0. So only both ends can show the numbering, and that it is this model's.
int first_expert(const std::set<int> &listed, int experts) {
  const int first = *listed.begin();
  const int last = *listed.rbegin();
  if (first > 1 || last - first != experts - 1)
    refuse("its experts go from ", first, " to ", last, ", and the router has ", experts,
           "; number them from 0, and list the first and the last even if they have no load");
  return first;
}

} // namespace

bool heads_long_table(const CsvRow &header) {
  const Columns columns(header);
  return columns.layers.size() == 1 && columns.experts.size() == 1;
}

void read_long_table(const CsvRow &header, const CsvTable &table, Source &source) {
  const Columns columns(header);
  if (columns.values.size() != 1)
    refuse("line ", header.line, ": beside the layer and the expert, exactly one column must have a name such as ",
           "count, load or share");
  if (mentions(header.cells[columns.experts[0]], "physical") || mentions(header.cells[columns.experts[0]], "local"))
    refuse("line ", header.line, ": ", quote(header.cells[columns.experts[0]]), " is not the model's own expert id");

  std::map<int, std::map<int, double>> sums;
  std::set<int> listed;
  std::set<std::string> seen;
  std::vector<CsvRow> figures;
  for (const CsvRow &row : table.rows)
    blaming(cat("line ", row.line), [&] {
      if (row.cells.size() > header.cells.size())
        refuse(row.cells.size(), " cells under a header of ", header.cells.size());
      const auto cell = [&](std::size_t column) { return column < row.cells.size() ? row.cells[column] : ""; };
      const int layer = index_in(cell(columns.layers[0]), "the layer", kMostLayers - 1);
      const int expert = index_in(cell(columns.experts[0]), "the expert", source.experts());
      const double value = weight_in(cell(columns.values[0]), expert);
      if (!std::isfinite(value) || value < 0)
        refuse("expert ", expert, " must be a finite number, 0 or more, not ", value);
      std::string key = std::to_string(layer) + ' ' + std::to_string(expert);
      for (const std::size_t column : columns.parts)
        key += '\n' + cell(column);
      if (!seen.insert(std::move(key)).second)
        refuse("layer ", layer, " has expert ", expert, " again; only a column such as step or rank makes rows add up");
      sums[layer][expert] += value;
      listed.insert(expert);
      figures.push_back({row.line, {cell(columns.values[0])}});
    });
  check_decimal_marks(figures, table.separator);

  const int first = first_expert(listed, source.experts());
  for (const auto &[layer, of_experts] : sums) {
    std::vector<double> counts(source.experts());
    for (const auto &[expert, sum] : of_experts)
      counts[expert - first] = sum;
    blaming(cat("layer ", layer), [&] { source.add(layer, counts); });
  }
  source.finish(/*is_incidental=*/false);
}

} // namespace moegen
