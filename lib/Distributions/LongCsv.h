// A table with a row for each layer and expert.
#pragma once

#include "Distributions/Source.h"
#include "Support/Csv.h"

namespace moegen {

// Whether it has a column of layers and one of experts.
bool heads_long_table(const CsvRow &header);

void read_long_table(const CsvRow &header, const CsvTable &table, Source &source);

} // namespace moegen
