#include "Support/Page.h"

#include <llvm/Support/Mustache.h>

namespace moegen {

std::string fill_page(std::string_view page, const llvm::json::Value &values) {
  llvm::BumpPtrAllocator memory;
  llvm::StringSaver strings(memory);
  llvm::mustache::MustacheContext context(memory, strings);
  std::string html;
  llvm::raw_string_ostream stream(html);
  llvm::mustache::Template(page, context).render(values, stream);
  return html;
}

} // namespace moegen
