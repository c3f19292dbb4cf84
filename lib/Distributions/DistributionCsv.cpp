#include "Distributions/DistributionCsv.h"

#include <algorithm>
#include <array>
#include <optional>

#include "Distributions/CsvCells.h"
#include "Distributions/LongCsv.h"
#include "Distributions/NamedSources.h"
#include "Kernel/FieldChecks.h"
#include "Support/Figures.h"

namespace moegen {
namespace {

// With fewer, 0,1,2,... is a likely load.
constexpr std::size_t kFewestNumberedColumns = 4;
constexpr std::size_t kFewestNumberedRows = 3;

using Cells = std::vector<std::string>;
using Rows = std::vector<CsvRow>;

bool counts_from(std::span<const std::string> cells, int first) {
  return !cells.empty() && std::ranges::all_of(cells, [&](const std::string &cell) { return cell == cat(first++); });
}

bool counts_up(std::span<const std::string> cells) { return counts_from(cells, 0) || counts_from(cells, 1); }

// Whether a header's first cell stands above labels, as "layer" does and "expert 0" does not.
bool heads_labels(const std::string &cell) {
  return !has_digit(cell) && (cell.empty() || lower_case(cell) == "id" || mentions(cell, "layer") ||
                              mentions(cell, "expert") || mentions(cell, "index"));
}

bool is_numbered_header(const Rows &rows) {
  const Cells &cells = rows.front().cells;
  const bool is_above_numbers = rows.size() > 1 && cells.size() > 2 && is_number(rows[1].cells[0]);
  if (heads_labels(cells[0]) && (counts_up(std::span(cells).subspan(1)) || (is_above_numbers && !cells[0].empty())))
    return true;
  if (cells.size() < 2 || !counts_up(cells))
    return false;
  if (rows.size() == 1 || cells.size() < kFewestNumberedColumns || cells[0] != "0")
    refuse("line ", rows.front().line, " could be expert numbers or a distribution; remove it if it is a header, and ",
           "otherwise write its first value as ", cells[0], ".0");
  return true;
}

[[noreturn]] void refuse_lone_label(const CsvRow &row) {
  refuse("line ", row.line, ": ", quote(row.cells[0]), " has no values after it; add them, or remove the line");
}

// A layer that passed for a title or a header would shift all the others.
void check_is_no_layer(const CsvRow &row, bool is_header, const std::string &next_label) {
  const std::string last = lower_case(row.cells.back());
  // A source's name is a fair heading for one column of figures.
  if (is_source_name(last) && (!is_header || row.cells.size() > 2))
    refuse("line ", row.line, ": only a JSON file can name a source such as ", quote(last),
           "; give numbers, or remove the line if it is a title");
  if (label_numbers(std::array{row.cells[0], next_label}) == std::vector<double>{0, 1} && !is_number(next_label))
    refuse_lone_label(row);
}

// Removes titles and the header, and returns the header, if there is one.
std::optional<CsvRow> take_header(Rows &rows) {
  const auto figures =
      std::ranges::find_if(rows, [](const CsvRow &row) { return std::ranges::any_of(row.cells, is_number); });
  if (figures == rows.end())
    refuse("it has no row of numbers");
  std::optional<CsvRow> header;
  if (figures != rows.begin() && figures[-1].cells.size() >= figures->cells.size())
    header = figures[-1];
  for (auto row = rows.begin(); row != figures; ++row)
    check_is_no_layer(*row, header && row + 1 == figures, figures->cells[0]);
  rows.erase(rows.begin(), figures);
  if (!header && is_numbered_header(rows)) {
    header = rows.front();
    rows.erase(rows.begin());
  }
  if (rows.empty())
    refuse("it has no row of numbers");
  return header;
}

Cells first_column(const Rows &rows) {
  Cells column;
  for (const CsvRow &row : rows)
    column.push_back(row.cells.front());
  return column;
}

bool names_an_axis(const std::string &heading) {
  constexpr std::array kNames = {"layer", "layer_id", "layer_idx", "expert", "expert_id", "expert_idx"};
  return std::ranges::count(kNames, replace_all(lower_case(heading), " ", "_")) > 0;
}

// Puts the column of labels first, and removes columns of remarks.
void put_in_order(CsvRow &header, Rows &rows) {
  Cells &headings = header.cells;
  const auto in_each_row = [&](std::ptrdiff_t column, const auto &change) {
    change(headings);
    for (CsvRow &row : rows)
      if (column < std::ssize(row.cells))
        change(row.cells);
  };
  const auto axis = std::ranges::find_if(headings, names_an_axis) - headings.begin();
  if (std::ranges::all_of(rows, [&](const CsvRow &row) { return axis < std::ssize(row.cells); }) &&
      axis < std::ssize(headings))
    in_each_row(axis,
                [&](Cells &cells) { std::rotate(cells.begin(), cells.begin() + axis, cells.begin() + axis + 1); });
  for (auto column = std::ssize(headings) - 1; column > 0; --column) {
    const auto has_figure = [&](const CsvRow &row) {
      return column < std::ssize(row.cells) && is_number(row.cells[column]);
    };
    if (!has_digit(headings[column]) && std::ranges::none_of(rows, has_figure) && headings.size() > 2)
      in_each_row(column, [&](Cells &cells) { cells.erase(cells.begin() + column); });
  }
}

bool has_labels(const Rows &rows, const std::optional<CsvRow> &header, int experts) {
  const auto width = std::ssize(rows.front().cells);
  const Cells column = first_column(rows);
  if (width == 1)
    return false;
  if (header && heads_labels(header->cells[0]))
    return true;
  const bool fits = width == experts + 1 || (width == 2 && std::ssize(rows) == experts);
  if (std::ranges::none_of(column, is_number))
    return fits || rows.size() > 1;
  return fits && rows.size() >= kFewestNumberedRows && counts_up(column);
}

// As in 1 200, 2 300 and so on down the table.
void check_not_spaced_thousands(const Rows &rows) {
  const auto line = [](const CsvRow &row) { return join(row.cells, " "); };
  if (std::ranges::all_of(rows, [&](const CsvRow &row) { return could_be_thousands(line(row), ' '); }))
    refuse("line ", rows.front().line, ": ", quote(line(rows.front())),
           " could be thousands, or a label and a value; remove the space, or put a comma in its place");
}

std::vector<double> weights_in(const CsvRow &row) {
  std::vector<double> weights;
  weights.reserve(row.cells.size());
  for (const std::string &cell : row.cells)
    weights.push_back(weight_in(cell, weights.size()));
  return weights;
}

// A list of the wrong length is left for Source to refuse.
std::vector<double> by_expert(const std::vector<double> &weights, const std::vector<int> &experts) {
  std::vector<double> ordered = weights;
  for (std::size_t i = 0; weights.size() == experts.size() && i < experts.size(); ++i)
    ordered[experts[i]] = weights[i];
  return ordered;
}

// With a row for each expert.
void add_columns(const Rows &rows, const Cells &expert_labels, const std::vector<int> &layers, Source &source) {
  const std::vector<int> experts = experts_named(expert_labels);
  for (std::size_t column = 0; column < layers.size(); ++column) {
    std::vector<double> weights;
    for (const CsvRow &row : rows)
      weights.push_back(blaming(cat("line ", row.line), [&] {
        if (row.cells.size() != layers.size())
          refuse(counted(row.cells.size(), "value"), " in a table of ",
                 layers.size() == 1 ? "one column" : cat(layers.size(), " columns"));
        return weight_in(row.cells[column], weights.size());
      }));
    blaming(cat("lines ", rows.front().line, " to ", rows.back().line),
            [&] { source.add(layers[column], by_expert(weights, experts)); });
  }
}

// With a row for each layer.
void add_rows(const Rows &rows, const Cells &layer_labels, const std::vector<int> &experts, Source &source) {
  check_layer_count(std::ssize(rows));
  const std::vector<int> layers = layers_named(layer_labels);
  for (int index = 0; index < std::ssize(rows); ++index) {
    const int layer = layers.empty() ? index : layers[index];
    blaming(cat("line ", rows[index].line, " (layer ", layer, ")"),
            [&] { source.add(layer, by_expert(weights_in(rows[index]), experts)); });
  }
}

// The words in the headings or the labels tell. Failing those, a corner that says "expert" stands above the experts,
// unless only the other reading has the right number of them.
bool has_a_column_for_each_layer(const std::string &corner, const Cells &headings, const Cells &labels, int experts) {
  if (mentions(headings.back(), "layer") && has_digit(headings.back()))
    return true;
  if (labels.empty() || mentions(labels.back(), "layer") || mentions(headings.back(), "expert"))
    return false;
  const bool names_experts =
      mentions(labels.back(), "expert") || (mentions(corner, "expert") && !mentions(corner, "layer"));
  return names_experts && (std::ssize(labels) == experts || std::ssize(headings) != experts);
}

// What is left of a table of experts whose figures were lost.
void check_not_numbering(const Rows &rows, const std::optional<CsvRow> &header) {
  Cells column = first_column(rows);
  if (header)
    std::ranges::sort(column, {}, [](const std::string &cell) { return std::pair(cell.size(), cell); });
  if ((!header || heads_labels(header->cells[0])) && counts_up(column))
    refuse("its only column could be expert numbers or a distribution; add the values if they are missing, and ",
           "otherwise write the first as ", rows.front().cells[0], ".0");
}

Cells take_labels(Rows &rows) {
  Cells labels = first_column(rows);
  for (CsvRow &row : rows) {
    if (row.cells.size() == 1)
      refuse_lone_label(row);
    row.cells.erase(row.cells.begin());
  }
  return labels;
}

// What to change in a table whose rows have the wrong length.
void check_width(const Rows &rows, int experts) {
  const auto width = std::ssize(rows.front().cells);
  const std::string fault =
      cat("line ", rows.front().line, ": ", counted(width, "value"), " for ", counted(experts, "expert"), "; ");
  if (width == experts + 1)
    refuse(fault, "if the first column numbers the layers, give it the header 'layer'");
  if (width != experts && width == 3)
    refuse(fault, "if each row is one expert of one layer, add the header layer,expert,count");
  if (width != experts && std::ssize(rows) == experts)
    refuse(fault, "give a row for each layer, or a single column", width == 2 ? " with decimal points" : "");
}

void add_matrix(const Rows &rows, const std::optional<CsvRow> &header, const Cells &labels, Source &source) {
  const bool has_corner = header && !labels.empty();
  const Cells headings = header ? Cells(header->cells.begin() + (has_corner ? 1 : 0), header->cells.end()) : Cells();
  const std::string place = header ? cat("line ", header->line) : "";
  if (header && has_a_column_for_each_layer(header->cells[0], headings, labels, source.experts())) {
    if (label_numbers(headings).empty())
      refuse(place, ": with a row for each expert, give one column of values, or a numbered column for each layer");
    add_columns(rows, labels, blaming(place, [&] { return layers_named(headings); }), source);
    return;
  }
  if (header && lower_case(headings.back()).starts_with("layer"))
    refuse(place, ": the last column is ", quote(headings.back()), "; put the layers' labels first");
  if (labels.empty())
    check_width(rows, source.experts());
  const std::vector<int> experts = blaming(place, [&] { return experts_named(headings); });
  if (!label_numbers(headings).empty() && headings.size() != rows.front().cells.size() &&
      std::ssize(rows.front().cells) == source.experts())
    refuse(place, ": ", counted(headings.size(), "heading"), " for ", counted(source.experts(), "expert"));
  add_rows(rows, labels, experts, source);
}

} // namespace

void read_csv_source(std::string_view text, Source &source) {
  CsvTable table = parse_csv(text);
  Rows &rows = table.rows;
  std::optional<CsvRow> header = take_header(rows);
  if (header && heads_long_table(*header)) {
    read_long_table(*header, table, source);
    return;
  }
  if (header)
    put_in_order(*header, rows);
  const bool labelled = has_labels(rows, header, source.experts());
  if (labelled && !header && table.separator == ' ')
    check_not_spaced_thousands(rows);
  const Cells labels = labelled ? take_labels(rows) : Cells();
  const bool is_column = rows.front().cells.size() == 1 && source.experts() > 1;
  if (is_column && !labelled)
    check_not_numbering(rows, header);
  check_decimal_marks(rows, table.separator);
  if (is_column)
    add_columns(rows, labels, {0}, source);
  else
    add_matrix(rows, header, labels, source);
  source.finish(/*is_incidental=*/true);
}

} // namespace moegen
