// The figures and labels in a table's cells.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "Support/Csv.h"

namespace moegen {

inline constexpr std::string_view kDigits = "0123456789";

// It takes percentages and decimal commas.
std::optional<double> number_in(std::string_view cell);
inline bool is_number(const std::string &cell) { return number_in(cell).has_value(); }
inline bool has_digit(const std::string &cell) { return cell.find_first_of(kDigits) != std::string::npos; }
// In any case.
bool mentions(const std::string &cell, std::string_view word);

// Refuses a cell that is no number.
double weight_in(const std::string &cell, std::size_t expert);

// As in 1,234 and 12.345, but not in 0,125.
bool could_be_thousands(const std::string &cell, char mark);
// Refuses figures whose marks could separate thousands or decimals.
void check_decimal_marks(const std::vector<CsvRow> &figures, char separator);

// That of each label, as in "3", "layer 3" or "layers.3.mlp". Empty if one has none.
std::vector<double> label_numbers(std::span<const std::string> labels);
// The layer that each label names. Labels that have no numbers go by position.
std::vector<int> layers_named(std::span<const std::string> labels);
// The same for experts, which must all be there, numbered from 0 or 1.
std::vector<int> experts_named(std::span<const std::string> labels);

} // namespace moegen
