// All that the tests know of one kind of kernel. Its file in tests/Kinds fills this in, and registers it.
#pragma once

#include "Api/Face.h"
#include "Common/RandomSpecs.h"
#include "Common/Scenarios.h"

namespace moegen::test {

// What the docs promise of a kind, beyond its answers on samples. It is a test of each scenario that it applies to.
struct Promise {
  const char *name;
  void (*expect)(const Plan &plan, const Device &device, std::int64_t rows);
  bool (*applies)(const Spec &) = [](const Spec & /*spec*/) { return true; };
};

// A kind's C++ struct of arguments.
struct ArgsStruct {
  std::vector<Member> members;
  std::shared_ptr<void> (*make)();
};

template <class Args> ArgsStruct args_struct() {
  return {members_of<Args>(), []() -> std::shared_ptr<void> { return std::make_shared<Args>(); }};
}

// One way to make up a spec. Its fields are legal one by one, but perhaps not together.
struct SpecDraft {
  std::string_view name;
  std::function<Spec(Dice &, const Sizes &most)> make;
};

struct KindCases {
  std::string_view kind;
  ArgsStruct args;
  std::vector<Scenario> small; // enough for the emulator
  std::vector<Scenario> large; // the shapes of real models, and the limits: for a GPU alone
  std::vector<Promise> promises;
  std::vector<SpecDraft> drafts;

  [[nodiscard]] std::vector<Scenario> scenarios() const;
};

// A constant of this type registers a kind's cases.
struct Registration {
  explicit Registration(KindCases (*make)()) noexcept;
};

// In the order of kinds().
const std::vector<KindCases> &kind_cases();

} // namespace moegen::test
