#ifndef MOEGEN_ERROR_H
#define MOEGEN_ERROR_H

#include <cstdint>
#include <stdexcept>
#include <string>

#include "moegen/export.h"

namespace moegen {

enum class ErrorKind : std::uint8_t {
  InvalidInput = 1, // a bad spec, argument or file
  Unavailable,      // no driver, GPU or NVRTC
  CudaFailure,      // the driver refused a call
  Internal,
};

// What every function of the library throws. The message names the cause.
class MOEGEN_EXPORT Error : public std::runtime_error {
public:
  Error(ErrorKind kind, const std::string &message) : std::runtime_error(message), kind_(kind) {}
  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

private:
  ErrorKind kind_;
};

} // namespace moegen

#endif
