#include "Support/Interface.h"

#include "Support/Text.h"

namespace moegen {
namespace {

Interface in_use = Interface::Library;

std::string literal(std::string_view value) {
  const bool is_switch = value == "true" || value == "false";
  if (is_switch && in_use == Interface::Python)
    return value == "true" ? "True" : "False";
  return is_switch || value.find_first_not_of("0123456789+-.e") == std::string_view::npos ? std::string(value)
                                                                                          : cat('"', value, '"');
}

} // namespace

void set_interface_in_use(Interface interface) { in_use = interface; }

Interface interface_in_use() { return in_use; }

std::string setting(std::string_view name, std::string_view value) {
  if (in_use == Interface::Tool)
    return cat("--", replace_all(name, "_", "-"), value.empty() ? "" : " ", value);
  if (in_use == Interface::Python)
    return cat(name, '=', value.empty() ? "" : literal(value));
  return value.empty() ? cat('"', name, '"') : cat('"', name, "\": ", literal(value));
}

} // namespace moegen
