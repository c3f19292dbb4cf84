#include "Distributions/CsvCells.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <set>

#include "Kernel/FieldChecks.h"

namespace moegen {
namespace {

// The 3 of "layer 3".
std::optional<double> final_number(const std::string &label) {
  return is_number(label) ? number_in(label) : number_in(label.substr(label.find_last_not_of(kDigits) + 1));
}

// One cell in which `mark` must be a decimal mark settles it for the table.
void check_decimal_mark(const std::vector<CsvRow> &rows, char mark) {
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

// Each label's number, or else its position.
std::vector<int> numbers_named(std::span<const std::string> labels, int most) {
  const std::set<std::string> summaries = {"total", "totals", "grand total", "sum", "mean", "average"};
  for (const std::string &label : labels)
    if (summaries.contains(lower_case(label)))
      refuse(quote(label), " is neither a layer nor an expert; remove it");
  const std::vector<double> numbers = label_numbers(labels);
  std::vector<int> named(labels.size());
  std::iota(named.begin(), named.end(), 0);
  for (std::size_t i = 0; numbers.empty() && i < labels.size(); ++i)
    if (is_number(labels[i]) && number_in(labels[i]) != static_cast<double>(i))
      refuse(quote(*std::ranges::find_if_not(labels, is_number)), " is not a number, as other labels are");
  for (std::size_t i = 1; numbers.empty() && i < labels.size(); ++i)
    if (const std::vector<double> pair = label_numbers(labels.subspan(i - 1, 2));
        !pair.empty() && pair[0] + 1 != pair[1])
      refuse(quote(labels[i]), " comes after ", quote(labels[i - 1]),
             "; give every label a number, or list all in order");
  std::set<double> seen;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] != std::floor(numbers[i]) || numbers[i] < 0 || numbers[i] > most)
      refuse("the label ", quote(labels[i]), " must have a whole number from 0 to ", most);
    if (!seen.insert(numbers[i]).second)
      refuse(quote(labels[i]), " is there twice; list each layer and expert once");
    named[i] = static_cast<int>(numbers[i]);
  }
  return named;
}

} // namespace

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

bool mentions(const std::string &cell, std::string_view word) {
  return lower_case(cell).find(word) != std::string::npos;
}

double weight_in(const std::string &cell, std::size_t expert) {
  const std::optional<double> number = number_in(cell);
  if (!number)
    refuse("expert ", expert, " must be a plain number, such as 0, 1200 or 0.25, not ",
           cell.empty() ? "an empty cell" : quote(cell));
  return *number;
}

bool could_be_thousands(const std::string &cell, char mark) {
  const std::size_t at = cell.find(mark);
  return at >= 1 && at <= 3 && cell.size() == at + 4 && cell[0] != '0' && cell.find_first_not_of(kDigits) == at &&
         cell.find_last_not_of(kDigits) == at;
}

void check_decimal_marks(const std::vector<CsvRow> &figures, char separator) {
  check_decimal_mark(figures, ',');
  // Spreadsheets that separate cells with semicolons separate thousands with points.
  if (separator == ';')
    check_decimal_mark(figures, '.');
}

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

std::vector<int> layers_named(std::span<const std::string> labels) {
  check_layer_count(std::ssize(labels));
  return labels.size() == 1 ? std::vector{0} : numbers_named(labels, kMostLayers - 1);
}

std::vector<int> experts_named(std::span<const std::string> labels) {
  if (labels.size() < 2)
    return std::vector<int>(labels.size());
  std::vector<int> experts = numbers_named(labels, kMostExperts);
  const int first = std::min(std::ranges::min(experts), 1);
  for (std::size_t i = 0; i < experts.size(); ++i) {
    experts[i] -= first;
    if (experts[i] >= std::ssize(experts))
      refuse("numbers are missing before ", quote(labels[i]), "; list every expert");
  }
  return experts;
}

} // namespace moegen
