// What must hold of every registered kind, short of running it. The names are such as gate/Kind.HasCases.
#include <algorithm>
#include <set>

#include "Common/Args.h"
#include "Common/Assertions.h"
#include "Common/KindCases.h"
#include "Common/Main.h"
#include "Kinds/Registry.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

// Calls `work` with each scenario's spec and schedules, and then with random ones, until it fails.
void with_each_spec(const KindCases &cases, const std::function<void(const Spec &, Dice &, const Scenario *)> &work) {
  for (const Scenario &scenario : cases.scenarios()) {
    SCOPED_TRACE(scenario.name);
    Dice dice(0);
    work(scenario.spec(), dice, &scenario);
  }
  for (const SpecDraft &draft : cases.drafts) {
    for (std::uint64_t seed = 0; seed < 300 && !testing::Test::HasFailure(); ++seed) {
      Dice dice(seed);
      const Spec spec =
          random_spec(dice, draft.name, {.experts = kMostExperts, .hidden_size = 1 << 20, .width = 1 << 24});
      SCOPED_TRACE(changed_fields(spec).dump());
      work(spec, dice, nullptr);
    }
  }
}

void expect_cases(const Kind &kind) {
  ASSERT_EQ(std::ranges::count(kind_cases(), kind.name, &KindCases::kind), 1)
      << "one file in tests/Kinds must register the cases of " << kind.name;
  const KindCases &cases = *std::ranges::find(kind_cases(), kind.name, &KindCases::kind);
  EXPECT_FALSE(cases.drafts.empty()) << "it has no way to make up a spec";
  bool compares_schedules = false;
  bool meets_hazards = false;
  for (const Scenario &scenario : cases.small) {
    compares_schedules = compares_schedules || scenario.chosen_schedules().size() > 1;
    meets_hazards = meets_hazards || (scenario.repeated > 0 && scenario.spec()->uses_pdl());
  }
  EXPECT_TRUE(compares_schedules) << "no small scenario has two schedules, whose bits could differ";
  EXPECT_TRUE(meets_hazards) << "no small scenario with PDL meets the hazards";
  std::set<std::string_view> names;
  for (const Scenario &scenario : cases.scenarios()) {
    EXPECT_EQ(scenario.spec()->kind().name, kind.name) << scenario.name;
    EXPECT_TRUE(names.insert(scenario.name).second) << "two are named " << scenario.name;
  }
}

void expect_specs_read_back(const KindCases &cases) {
  with_each_spec(cases, [](const Spec &spec, Dice & /*dice*/, const Scenario * /*scenario*/) {
    EXPECT_EQ(spec_to_json(spec_from_json(spec_to_json(spec))), spec_to_json(spec));
    EXPECT_TRUE(spec_from_json(changed_fields(spec)) == spec);
    EXPECT_TRUE(spec_from_json(changed_fields(spec->of_kernels()))->of_kernels() == spec->of_kernels());
  });
}

void expect_schedules_read_back(const KindCases &cases) {
  with_each_spec(cases, [](const Spec &spec, Dice &dice, const Scenario *scenario) {
    std::vector<Schedule> schedules = {random_schedule(dice, spec)};
    if (scenario != nullptr) {
      std::ranges::move(scenario->chosen_schedules(), std::back_inserter(schedules));
      std::ranges::move(heuristic_schedules(spec), std::back_inserter(schedules));
    }
    for (const Schedule &schedule : schedules)
      EXPECT_TRUE(parse_legal_schedule(spec, schedule.name()) == schedule) << schedule.name();
  });
}

// `moe-gen run` gives the reference's outputs, and the tests judge kernels by the check.
void expect_the_reference_passes_its_check(const KindCases &cases) {
  for (const Scenario &scenario : cases.small) {
    const Spec spec = scenario.spec();
    for (const auto &[label, inputs] : ordinary_and_hard(spec, scenario.rows.at(0), scenario.seed)) {
      SCOPED_TRACE(cat(scenario.name, ", ", label));
      EXPECT_NO_THROW(check_inputs(spec, inputs));
      EXPECT_TRUE(routes_right(spec, inputs, spec->reference(inputs)));
      EXPECT_FALSE(routes_right(spec, inputs, blank_outputs(spec->signature(), inputs))) << "junk passes";
    }
  }
}

// No two arguments have the same value, and none has its usual one.
Frame marked_frame(const Signature &signature) {
  Frame frame = signature.usual();
  for (const Argument &argument : signature.arguments()) {
    const auto mark = static_cast<std::int64_t>(1000 + argument.slot);
    if (argument.role == Role::Indices)
      frame[argument.slot].point(&argument, 8);
    else if (argument.role == Role::Factor)
      frame[argument.slot].set(static_cast<float>(mark));
    else
      frame[argument.slot].set(mark << 32 | mark);
  }
  return frame;
}

bool same_value(const ArgumentValue &a, const ArgumentValue &b) {
  return a.integer() == b.integer() && a.element_bytes() == b.element_bytes();
}

void expect_the_struct_binds(const KindCases &cases) {
  const std::vector<Member> &members = cases.args.members;
  std::set<std::string_view> used;
  for (const Scenario &scenario : cases.small) {
    SCOPED_TRACE(scenario.name);
    const Plan::Loader load_nothing = [](const Kernel & /*kernel*/) { return nullptr; };
    const auto plan = std::make_shared<Plan>(scenario.spec(), load_nothing, Target(),
                                             heuristic_schedules(scenario.spec()), std::vector<std::int64_t>{1});
    const Signature &signature = plan->signature();
    const Prepared prepared(plan, members);
    const std::shared_ptr<void> args = cases.args.make();
    const Frame unset = prepared.frame_of(args.get());
    const Frame marked = marked_frame(signature);
    fill_args(args.get(), members, signature, marked);
    const Frame bound = prepared.frame_of(args.get());
    for (const Member &member : members) {
      if (const Argument *argument = signature.find(member.name)) {
        used.insert(member.name);
        EXPECT_TRUE(same_value(unset[argument->slot], signature.usual()[argument->slot])) << member.name << ", unset";
        EXPECT_TRUE(same_value(bound[argument->slot], marked[argument->slot])) << member.name;
      }
    }
  }
  for (const Member &member : members)
    EXPECT_TRUE(used.contains(member.name)) << "no small scenario takes " << member.name;
}

void add_kind_tests() {
  for (const Kind *kind : kinds())
    add_test(cat(kind->name, "/Kind"), "HasCases", [kind] { expect_cases(*kind); });
  for (const KindCases &cases : kind_cases())
    for (const auto &[name, expect] : {std::pair("SpecsReadBackFromJson", &expect_specs_read_back),
                                       {"SchedulesReadBackFromTheirNames", expect_schedules_read_back},
                                       {"ReferencePassesItsOwnCheck", expect_the_reference_passes_its_check},
                                       {"StructOfArgumentsBinds", expect_the_struct_binds}})
      add_test(cat(cases.kind, "/Kind"), name, std::bind_front(expect, std::cref(cases)));
}

const AtStart kind_tests(add_kind_tests);

} // namespace
} // namespace moegen::test
