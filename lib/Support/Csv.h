#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace moegen {

struct CsvRow {
  int line = 0;                   // counted from 1
  std::vector<std::string> cells; // trimmed; the last is not empty
};

struct CsvTable {
  char separator = ',';
  std::vector<CsvRow> rows;
};

// A table as spreadsheets and scripts save it, with tabs, semicolons, bars, commas or spaces between its cells.
// Empty rows, an empty margin and lines that start with "# " are left out.
CsvTable parse_csv(std::string_view text);

} // namespace moegen
