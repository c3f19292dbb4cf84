#include "Common/KindCases.h"

#include <algorithm>

#include "Kinds/Registry.h"

namespace moegen::test {
namespace {

std::vector<KindCases (*)()> &makers() {
  static std::vector<KindCases (*)()> all;
  return all;
}

} // namespace

std::vector<Scenario> KindCases::scenarios() const {
  std::vector<Scenario> all = small;
  all.insert(all.end(), large.begin(), large.end());
  return all;
}

Registration::Registration(KindCases (*make)()) noexcept { makers().push_back(make); }

const std::vector<KindCases> &kind_cases() {
  static const std::vector<KindCases> all = [] {
    std::vector<KindCases> made;
    for (const auto make : makers())
      made.push_back(make());
    std::ranges::sort(made, {},
                      [](const KindCases &cases) { return std::ranges::find(kinds(), cases.kind, &Kind::name); });
    return made;
  }();
  return all;
}

} // namespace moegen::test
