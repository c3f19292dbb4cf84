#include "Support/Csv.h"

#include <algorithm>

#include "Support/Errors.h"

namespace moegen {
namespace {

// Empty ones count: a cell takes many times the memory of its text.
constexpr std::size_t kMostCells = std::size_t{1} << 21;

// Not a spreadsheet's #N/A or #REF!, without which the later rows would move up.
bool is_comment(std::string_view line) { return trim(line) == "#" || trim(line).starts_with("# "); }

// The last line of figures shows the separator best: a title may hold any character.
char find_separator(std::string_view text) {
  std::string_view last;
  while (!text.empty())
    if (const std::string_view line = take_line(text);
        !is_comment(line) && line.find_first_of("0123456789") != std::string_view::npos)
      last = line;
  std::string unquoted;
  bool quoted = false;
  for (const char letter : trim(last)) {
    if (letter == '"')
      quoted = !quoted;
    unquoted += quoted ? '"' : letter;
  }
  for (const char separator : {'\t', ';', '|', ',', ' '})
    if (unquoted.find(separator) != std::string::npos)
      return separator;
  return ';'; // a single column, in which a comma can only be part of a cell
}

// Removes a quoted cell from `text`, which starts at its opening quote.
std::string take_quoted(std::string_view &text) {
  std::string cell;
  while (true) {
    const std::size_t end = text.find('"', 1);
    if (end == std::string_view::npos)
      refuse("a quotation mark is never closed");
    cell += text.substr(1, end - 1);
    text.remove_prefix(end + 1);
    if (!text.starts_with('"'))
      return cell;
    cell += '"';
  }
}

// Removes a row from `text`, with its newline.
std::vector<std::string> take_cells(std::string_view &text, char separator, std::size_t &cells_so_far) {
  std::vector<std::string> cells;
  for (bool more = true; more;) {
    if (++cells_so_far > kMostCells)
      refuse("the table has more than the limit of ", kMostCells, " cells");
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    std::string cell = text.starts_with('"') ? take_quoted(text) : "";
    const std::size_t end = std::min(text.find_first_of(std::string{separator, '\n'}), text.size());
    cell += text.substr(0, end);
    cells.emplace_back(trim(cell));
    more = end < text.size() && text[end] == separator;
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  while (!cells.empty() && cells.back().empty())
    cells.pop_back();
  return cells;
}

void remove_margin(std::vector<CsvRow> &rows) {
  std::ptrdiff_t margin = rows.empty() ? 0 : std::ssize(rows.front().cells);
  for (const CsvRow &row : rows)
    margin = std::min(margin, std::ranges::find_if_not(row.cells, &std::string::empty) - row.cells.begin());
  for (CsvRow &row : rows)
    row.cells.erase(row.cells.begin(), row.cells.begin() + margin);
}

// Also turns a no-break space, which some locales put before a percent sign, into a plain one.
std::string with_plain_newlines(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.starts_with("\xc2\xa0")) {
      plain += ' ';
      text.remove_prefix(1);
    } else if (!text.starts_with("\r\n")) {
      plain += text.front() == '\r' ? '\n' : text.front();
    }
  }
  return plain;
}

} // namespace

CsvTable parse_csv(std::string_view text) {
  const std::string plain = with_plain_newlines(text);
  CsvTable table = {find_separator(plain), {}};
  int line = 1;
  std::size_t cells = 0;
  for (std::string_view rest = plain; !rest.empty();) {
    const std::string_view before = rest;
    if (!is_comment(take_line(rest))) {
      rest = before;
      CsvRow row = {line, blaming(cat("line ", line), [&] { return take_cells(rest, table.separator, cells); })};
      if (!row.cells.empty())
        table.rows.push_back(std::move(row));
    }
    line += std::ranges::count(before.substr(0, before.size() - rest.size()), '\n');
  }
  remove_margin(table.rows);
  return table;
}

} // namespace moegen
