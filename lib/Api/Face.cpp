#include "Api/Face.h"

#include <algorithm>

#include "Runtime/Prepare.h"
#include "Support/Errors.h"
#include "Support/Memory.h"
#include "Tuning/Tuner.h"

namespace moegen {
namespace {

template <class Held> Held read(const void *args, std::size_t offset) {
  Held held;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): it may be a pointer.
  std::memcpy(static_cast<void *>(&held), static_cast<const char *>(args) + offset, sizeof(held));
  return held;
}

} // namespace

Prepared::Prepared(std::shared_ptr<const Plan> plan, const std::vector<Member> &members,
                   std::shared_ptr<const Plan> shortcut)
    : plan_(std::move(plan)) {
  for (const Argument &argument : plan_->signature().arguments()) {
    if (const auto member = std::ranges::find(members, argument.name, &Member::name); member != members.end())
      bindings_.push_back({*member, argument.slot, argument.role == Role::Factor});
    else if (argument.is_listed || plan_->workspace_bytes(kMostRows) > 0)
      fail(ErrorKind::Internal, "the arguments of a ", plan_->spec()->kind().name, " have no ", argument.name);
  }
  lead_offset_ = std::ranges::find(members, plan_->signature().lead().name, &Member::name)->offset;
  if (shortcut) {
    shortcut_ = plan_->spec()->shortcut();
    of_shortcut_ = std::make_shared<Prepared>(std::move(shortcut), members);
  }
}

bool Prepared::has_lead(const void *args) const { return read<const void *>(args, lead_offset_) != nullptr; }

Frame Prepared::frame_of(const void *args) const {
  Frame frame = plan_->signature().usual();
  for (const auto &[member, slot, is_factor] : bindings_) {
    if (member.form == Member::Form::Indices) {
      const auto indices = read<Indices>(args, member.offset);
      frame[slot].point(indices.data, indices.element_bytes);
    } else if (member.form == Member::Form::OptionalFactor) {
      frame[slot].set(read<std::optional<float>>(args, member.offset).value_or(frame[slot].as<float>()));
    } else if (!is_factor) {
      frame[slot].set(read<std::int64_t>(args, member.offset));
    } else if (const auto *factor = read<const float *>(args, member.offset)) { // C's way to leave one out
      frame[slot].set(*factor);
    }
  }
  return frame;
}

void Prepared::launch(const void *args, void *stream) const {
  Frame frame = frame_of(args);
  if (shortcut_ && of_shortcut_->has_lead(args) && shortcut_->is_taken(has_lead(args), frame.rows()))
    of_shortcut_->launch(args, stream);
  else
    plan_->launch(frame, stream);
}

std::shared_ptr<const Prepared> prepare_face(const Spec &spec, int device, const PrepareOptions &options,
                                             const std::vector<Member> &members) {
  return within_memory([&] {
    const std::shared_ptr<const Plan> plan = prepare(spec, device, options);
    const std::optional<Shortcut> shortcut = spec->shortcut();
    return std::make_shared<Prepared>(
        plan, members, shortcut ? prepare(shortcut->spec, device, shortcut_options(spec, options)) : nullptr);
  });
}

void tune_face(const Spec &spec, int device, const TuneOptions &options) {
  spec->validate();
  check_tune_options(spec, options);
  within_memory([&] { tune_spec(spec, Gpu(device), options); });
}

} // namespace moegen
