#include "Support/DynamicLibrary.h"

#include <dlfcn.h>

#include "Support/Errors.h"

namespace moegen {

std::optional<DynamicLibrary> DynamicLibrary::open(const std::string &name, std::string &why) {
  if (void *handle = ::dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL))
    return DynamicLibrary(handle, name);
  why = ::dlerror();
  return std::nullopt;
}

bool DynamicLibrary::is_loaded(const std::string &name) {
  void *handle = ::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return handle != nullptr && ::dlclose(handle) == 0;
}

void DynamicLibrary::close() const { ::dlclose(handle_); }

void *DynamicLibrary::find(const char *symbol) const {
  void *address = ::dlsym(handle_, symbol);
  if (address == nullptr)
    fail(ErrorKind::Unavailable, name_, " has no ", symbol, "; it is too old, or is not the library expected");
  return address;
}

} // namespace moegen
