#pragma once

#include <optional>
#include <string>

namespace moegen {

// A shared library that is loaded at run time and stays loaded unless it is closed.
class DynamicLibrary {
public:
  // `name` is a path, or a name for the system's loader to find. On failure, `why` gets the loader's reason.
  static std::optional<DynamicLibrary> open(const std::string &name, std::string &why);
  // Whether the process has a library of this name already, from whichever folder.
  static bool is_loaded(const std::string &name);
  // Undoes open().
  void close() const;

  // Throws if the library lacks the function.
  template <class Function> void bind(Function *&function, const char *symbol) const {
    function = reinterpret_cast<Function *>(find(symbol));
  }

private:
  DynamicLibrary(void *handle, std::string name) : handle_(handle), name_(std::move(name)) {}
  void *find(const char *symbol) const;

  void *handle_;
  std::string name_;
};

} // namespace moegen
