#pragma once

#include <string>
#include <vector>

#include "Tuning/Contest.h"

namespace moegen {

struct Measurements {
  struct Router {
    AnySpec spec;
    std::vector<Outcome> outcomes; // each has one winner
  };

  std::string device;
  std::vector<Router> routers = {};
};

// One page that needs no other file.
std::string html_report(const Measurements &measured);

} // namespace moegen
