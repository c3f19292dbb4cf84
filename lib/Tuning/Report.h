#pragma once

#include <string>
#include <vector>

#include "Kernel/Spec.h"
#include "Tuning/Contest.h"

namespace moegen {

struct Measurements {
  struct Router {
    Spec spec;
    std::vector<Outcome> outcomes; // each has one winner
  };

  std::string device;
  std::vector<Router> routers = {};
};

// One page that needs no other file.
std::string html_report(const Measurements &measured);

} // namespace moegen
