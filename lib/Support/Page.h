#pragma once

#include <string>
#include <string_view>

namespace llvm::json {
class Value;
} // namespace llvm::json

namespace moegen {

// Fills a Mustache template, escaping the values for HTML. Give numbers as text, or they follow the host's locale.
std::string fill_page(std::string_view page, const llvm::json::Value &values);

} // namespace moegen
