#include "Support/Interface.h"

#include "Support/Text.h"

namespace moegen {
namespace {

Interface in_use = Interface::Library;

std::string literal(std::string_view value) {
  if (value == "true" || value == "false")
    return in_use == Interface::Python ? (value == "true" ? "True" : "False") : std::string(value);
  return value.find_first_not_of("0123456789+-.e") == std::string_view::npos ? std::string(value)
                                                                             : cat('"', value, '"');
}

} // namespace

void set_interface_in_use(Interface interface) { in_use = interface; }

Interface interface_in_use() { return in_use; }

std::string setting(std::string_view name, std::string_view value) {
  if (in_use == Interface::Tool)
    return cat("--", replace_all(std::string(name), "_", "-"), value.empty() ? "" : " ", value);
  if (in_use == Interface::Python)
    return cat(name, '=', value.empty() ? "" : literal(value));
  return value.empty() ? cat('"', name, '"') : cat('"', name, "\": ", literal(value));
}

} // namespace moegen
