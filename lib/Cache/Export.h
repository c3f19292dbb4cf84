// One file that carries a cache's records and cubins to another machine.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "Cache/Records.h"

namespace moegen {

struct Export {
  std::vector<Record> records;
  std::vector<Cubin> cubins;
};

std::string encode_export(const Export &contents);
// Refuses the whole if any part is damaged.
Export decode_export(std::string_view bytes);
bool is_export(std::string_view bytes);

// All of the cache that import_cache() would take. Refuses a cache that is missing, or any part of which cannot be
// read or trusted.
Export export_cache(IfUnreadable policy = IfUnreadable::Refuse);
// Checks and writes everything before any of it takes effect. A record does not replace one on the same subject unless
// told to. Returns the number of records that were saved.
std::size_t import_cache(const Export &contents, bool replace);

} // namespace moegen
