#include "Api/Face.h"

#include "Common/Assertions.h"
#include "Kinds/Activation/Spec.h"
#include "Kinds/Gate/Spec.h"
#include "Kinds/Router/Spec.h"
#include "Runtime/Frames.h"
#include "moegen/moegen.h"

namespace moegen::test {
namespace {

Prepared face_of(const Spec &spec, const std::vector<Member> &members) {
  return {std::make_shared<Plan>(plan_with_no_kernels(spec)), members};
}

template <class Args> std::vector<Member> members_without(std::string_view name) {
  std::vector<Member> members = members_of<Args>();
  EXPECT_EQ(std::erase_if(members, [&](const Member &member) { return member.name == name; }), 1U);
  return members;
}

TEST(Face, ThatLacksAMemberFailsToPrepare) {
  for (const char *name : {"hidden_stride", "gate_weights", "workspace", "workspace_bytes"})
    EXPECT_TRUE(fails(ErrorKind::Internal, std::string("the arguments of a gate have no ") + name,
                      [&] { face_of(GateSpec{.experts = 8, .hidden_size = 16}, members_without<GateArgs>(name)); }));
}

TEST(Face, NeedsOnlyTheMembersThatItsSpecUses) {
  const std::vector<Member> members = members_without<ActivationArgs>("limit");
  EXPECT_NO_THROW(face_of(ActivationSpec{.width = 8}, members));
  EXPECT_TRUE(fails(ErrorKind::Internal, "have no limit",
                    [&] { face_of(ActivationSpec{.formula = Formula::ClampedSilu, .width = 8}, members); }));
}

// With C's forms: a factor is a pointer, and null leaves the spec's.
TEST(Face, FindsMembersByNameInAnyOrder) {
  const float scale = 0.25;
  const std::array<std::int64_t, 2> ids = {};
  struct {
    const float *scale;
    struct {
      const void *weights, *ids, *logits;
    } tensors;
    Indices given_ids;
    std::int64_t row_stride, rows;
  } args = {nullptr, {nullptr, &ids[1], nullptr}, ids.data(), 12, 3};
  const Prepared face = face_of(RouterSpec{.experts = 8, .top_k = 2, .select = Select::Given, .scale = 3},
                                {MOEGEN_MEMBER(scale), MOEGEN_MEMBER(tensors.weights), MOEGEN_MEMBER(tensors.ids),
                                 MOEGEN_MEMBER(tensors.logits), MOEGEN_MEMBER(given_ids), MOEGEN_MEMBER(row_stride),
                                 MOEGEN_MEMBER(rows)});
  const auto value_of = [&](const char *name) { return face.frame_of(&args)[face.plan().signature().at(name).slot]; };
  EXPECT_EQ(value_of("rows").integer(), 3);
  EXPECT_EQ(value_of("row_stride").integer(), 12);
  EXPECT_EQ(value_of("ids").pointer(), &ids[1]);
  EXPECT_EQ(value_of("ids").element_bytes(), 4);
  EXPECT_EQ(value_of("given_ids").pointer(), ids.data());
  EXPECT_EQ(value_of("given_ids").element_bytes(), 8);
  EXPECT_EQ(value_of("scale").as<float>(), 3);
  args.scale = &scale;
  EXPECT_EQ(value_of("scale").as<float>(), 0.25);
}

} // namespace
} // namespace moegen::test
