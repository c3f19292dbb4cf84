#pragma once

#include <span>
#include <string_view>

#include "moegen/router.h"

namespace moegen {

// moegen::Distributions, on any kind of device.
class LoadState {
public:
  virtual ~LoadState() = default;

  virtual void set(std::string_view source) const = 0;
  virtual void set(int layer, std::span<const double> weights) const = 0;
  virtual void bind(int layer, RouteArgs &args) const = 0;
  virtual void advance(void *stream) const = 0;
};

} // namespace moegen
