#include "Distributions/DistributionCsv.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <set>

#include "Kernel/FieldChecks.h"
#include "Support/Csv.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr std::string_view kDigits = "0123456789";
// With fewer, 0,1,2,... is a likely load.
constexpr std::size_t kFewestNumberedColumns = 4;
constexpr std::size_t kFewestNumberedRows = 3;

using Cells = std::vector<std::string>;
using Rows = std::vector<CsvRow>;

std::optional<double> number_in(std::string_view cell) {
  const bool percent = cell.ends_with('%');
  cell.remove_suffix(percent ? 1 : 0);
  cell.remove_prefix(cell.starts_with('+') ? 1 : 0);
  const std::string text = replace_all(std::string(trim(cell)), ",", ".");
  const char *const end = text.data() + text.size();
  double number = 0;
  const auto [stop, failure] = std::from_chars(text.data(), end, number);
  if (failure != std::errc() || stop != end)
    return std::nullopt;
  return percent ? number / 100 : number;
}

bool is_number(const std::string &cell) { return number_in(cell).has_value(); }
bool has_digit(const std::string &cell) { return cell.find_first_of(kDigits) != std::string::npos; }

// The 3 of "layer 3".
std::optional<double> final_number(const std::string &label) {
  return is_number(label) ? number_in(label) : number_in(label.substr(label.find_last_not_of(kDigits) + 1));
}

// That of each label, as in "layer 3" or "layers.3.mlp". Empty if one has none.
std::vector<double> label_numbers(std::span<const std::string> labels) {
  if (labels.empty())
    return {};
  std::string_view stem = labels[0];
  for (const std::string &label : labels)
    stem = stem.substr(0, std::ranges::mismatch(stem, label).in1 - stem.begin());
  const std::size_t start = stem.find_last_not_of(kDigits) + 1;
  const bool at_the_end = std::ranges::all_of(labels, [](const auto &one) { return final_number(one).has_value(); });
  std::vector<double> numbers;
  for (const std::string &label : labels) {
    const std::optional<double> number =
        final_number(at_the_end ? label : label.substr(0, label.find_first_not_of(kDigits, start)));
    if (!number)
      return {};
    numbers.push_back(*number);
  }
  return numbers;
}

bool counts_from(std::span<const std::string> cells, int first) {
  return !cells.empty() && std::ranges::all_of(cells, [&](const std::string &cell) { return cell == cat(first++); });
}

bool counts_up(std::span<const std::string> cells) { return counts_from(cells, 0) || counts_from(cells, 1); }

// Whether a header's first cell stands above labels, as "layer" does and "expert 0" does not.
bool heads_labels(const std::string &cell) {
  const std::string name = lower_case(cell);
  const auto has = [&](const char *word) { return name.find(word) != std::string::npos; };
  return !has_digit(name) && (name.empty() || name == "id" || has("layer") || has("expert") || has("index"));
}

bool is_numbered_header(const Rows &rows) {
  const Cells &cells = rows.front().cells;
  if (counts_up(std::span(cells).subspan(1)) && heads_labels(cells[0]))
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

// Layers and experts are read by position, so a table that was sorted, filtered or summed would be misread.
void check_labels(std::span<const std::string> labels) {
  const std::set<std::string> summaries = {"total", "totals", "grand total", "sum", "mean", "average"};
  if (labels.size() < 2)
    return;
  for (const std::string &label : labels)
    if (summaries.contains(lower_case(label)))
      refuse(quote(label), " is neither a layer nor an expert; remove it");
  for (std::size_t i = 1; i < labels.size(); ++i)
    if (const std::vector<double> pair = label_numbers(labels.subspan(i - 1, 2)); !pair.empty() && pair[0] >= pair[1])
      refuse(quote(labels[i]), " comes after ", quote(labels[i - 1]), "; list each layer and expert once, in order");
  const std::vector<double> numbers = label_numbers(labels);
  for (std::size_t i = 0; i < numbers.size(); ++i)
    if (numbers[i] != (numbers[0] == 0 ? 0 : 1) + static_cast<double>(i))
      refuse("numbers are missing before ", quote(labels[i]), "; list every expert, and every layer, dense ones too");
}

// As in 1,234 and 12.345, but not in 0,125.
bool could_be_thousands(const std::string &cell, char mark) {
  const std::size_t at = cell.find(mark);
  return at >= 1 && at <= 3 && cell.size() == at + 4 && cell[0] != '0' && cell.find_first_not_of(kDigits) == at &&
         cell.find_last_not_of(kDigits) == at;
}

// One cell in which `mark` must be a decimal mark settles it for the table.
void check_decimal_mark(const Rows &rows, char mark) {
  std::string doubt;
  for (const CsvRow &row : rows)
    for (const std::string &cell : row.cells) {
      if (cell.find(mark) == std::string::npos)
        continue;
      if (!could_be_thousands(cell, mark))
        return;
      if (doubt.empty())
        doubt = cat("line ", row.line, ": ", quote(cell));
    }
  if (!doubt.empty())
    refuse(doubt, " could be thousands or a fraction; remove thousands separators, or write a fourth decimal");
}

// As in 1 200, 2 300 and so on down the table.
void check_not_spaced_thousands(const Rows &rows) {
  const auto line = [](const CsvRow &row) { return join(row.cells, " "); };
  if (std::ranges::all_of(rows, [&](const CsvRow &row) { return could_be_thousands(line(row), ' '); }))
    refuse("line ", rows.front().line, ": ", quote(line(rows.front())),
           " could be thousands, or a label and a value; remove the space, or put a comma in its place");
}

double weight_in(const std::string &cell, std::size_t expert) {
  const std::optional<double> number = number_in(cell);
  if (!number)
    refuse("expert ", expert, " must be a plain number, such as 0, 1200 or 0.25, not ",
           cell.empty() ? "an empty cell" : quote(cell));
  return *number;
}

LayerDistribution row_distribution(const CsvRow &row, int experts) {
  std::vector<double> weights;
  weights.reserve(row.cells.size());
  for (const std::string &cell : row.cells)
    weights.push_back(weight_in(cell, weights.size()));
  return {SampleMode::Draw, normalized(weights, experts)};
}

LayerDistribution column_distribution(const Rows &rows, int experts) {
  std::vector<double> weights;
  for (const CsvRow &row : rows)
    weights.push_back(blaming(cat("line ", row.line), [&] {
      if (row.cells.size() != 1)
        refuse(row.cells.size(), " values in a table of one column");
      return weight_in(row.cells[0], weights.size());
    }));
  return {SampleMode::Draw, blaming(cat("lines ", rows.front().line, " to ", rows.back().line),
                                    [&] { return normalized(weights, experts); })};
}

// What is left of a table of experts whose figures were lost.
void check_not_numbering(const Rows &rows, const std::optional<CsvRow> &header) {
  if ((!header || heads_labels(header->cells[0])) && counts_up(first_column(rows)))
    refuse("its only column could be expert numbers or a distribution; add the values if they are missing, and ",
           "otherwise write the first as ", rows.front().cells[0], ".0");
}

void remove_labels(Rows &rows) {
  check_labels(first_column(rows));
  for (CsvRow &row : rows) {
    if (row.cells.size() == 1)
      refuse_lone_label(row);
    row.cells.erase(row.cells.begin());
  }
}

// What to change in a table whose rows have the wrong length.
void check_width(const Rows &rows, int experts) {
  const auto width = std::ssize(rows.front().cells);
  const std::string fault = cat("line ", rows.front().line, ": ", width, " values for ", experts, " experts; ");
  if (width == experts + 1)
    refuse(fault, "if the first column numbers the layers, give it the header 'layer'");
  if (width != experts && std::ssize(rows) == experts)
    refuse(fault, "give a row for each layer, or a single column", width == 2 ? " with decimal points" : "");
}

} // namespace

std::vector<LayerDistribution> csv_distributions(std::string_view text, int experts) {
  CsvTable table = parse_csv(text);
  Rows &rows = table.rows;
  const std::optional<CsvRow> header = take_header(rows);
  const bool labelled = has_labels(rows, header, experts);
  if (labelled && !header && table.separator == ' ')
    check_not_spaced_thousands(rows);
  if (labelled)
    remove_labels(rows);
  else if (rows.front().cells.size() == 1 && experts > 1)
    check_not_numbering(rows, header);
  check_decimal_mark(rows, ',');
  // Spreadsheets that separate cells with semicolons separate thousands with points.
  if (table.separator == ';')
    check_decimal_mark(rows, '.');
  if (rows.front().cells.size() == 1 && experts > 1)
    return {column_distribution(rows, experts)};

  if (header)
    blaming(cat("line ", header->line), [&] {
      if (lower_case(header->cells.back()).starts_with("layer"))
        refuse("the last column is ", quote(header->cells.back()), "; give a row for each layer, with any label first");
      check_labels(std::span(header->cells).subspan(labelled ? 1 : 0));
    });
  if (!labelled)
    check_width(rows, experts);
  check_layer_count(std::ssize(rows));
  std::vector<LayerDistribution> layers;
  for (const CsvRow &row : rows)
    layers.push_back(blaming(cat("line ", row.line, " (layer ", layers.size(), ")"),
                             [&] { return row_distribution(row, experts); }));
  return layers;
}

} // namespace moegen
