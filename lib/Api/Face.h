// From a public struct of arguments to a launch. A kind's C++ struct and its C struct name their members alike, and as
// its signature does, so one list of members serves both.
#pragma once

#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

#include "Runtime/Plan.h"
#include "moegen/tune.h"

namespace moegen {

struct Member {
  enum class Form : std::uint8_t { Word, Indices, OptionalFactor };

  std::string_view name;
  std::size_t offset;
  Form form;
};

// `path` may lead through a nested struct, as in "sort.block_size".
template <class Args, class Held> Member member_of(std::string_view path, const Args &args, const Held &held) {
  constexpr bool kIsOptional = std::is_same_v<Held, std::optional<float>>;
  // NOLINTBEGIN(bugprone-sizeof-expression): a member may be a pointer.
  constexpr bool kIsIndices = sizeof(Held) == sizeof(Indices);
  static_assert(kIsOptional || kIsIndices || sizeof(Held) == sizeof(std::int64_t));
  // NOLINTEND(bugprone-sizeof-expression)
  const auto offset = reinterpret_cast<const char *>(&held) - reinterpret_cast<const char *>(&args);
  const Member::Form plain = kIsIndices ? Member::Form::Indices : Member::Form::Word;
  return {path.substr(path.find('.') + 1), static_cast<std::size_t>(offset),
          kIsOptional ? Member::Form::OptionalFactor : plain};
}

// In a function that has the struct as `args`.
#define MOEGEN_MEMBER(path) member_of(#path, args, args.path)

// Of a C++ struct. Each kind's file here gives its own.
template <class Args> std::vector<Member> members_of();

// A plan, and where one struct has the values of its arguments.
class Prepared {
public:
  // Fails if the struct lacks an argument of the plan's. `shortcut` is the plan of the spec's, if calls may take that.
  Prepared(std::shared_ptr<const Plan> plan, const std::vector<Member> &members,
           std::shared_ptr<const Plan> shortcut = nullptr);

  [[nodiscard]] const Plan &plan() const { return *plan_; }
  // `args` is a struct that has those members.
  [[nodiscard]] Frame frame_of(const void *args) const;
  void launch(const void *args, void *stream) const;

private:
  struct Binding {
    Member member;
    std::size_t slot;
    bool is_factor;
  };

  [[nodiscard]] bool has_lead(const void *args) const;

  std::shared_ptr<const Plan> plan_;
  std::vector<Binding> bindings_;
  std::size_t lead_offset_ = 0;
  std::optional<Shortcut> shortcut_;
  std::shared_ptr<const Prepared> of_shortcut_;
};

std::shared_ptr<const Prepared> prepare_face(const Spec &spec, int device, const PrepareOptions &options,
                                             const std::vector<Member> &members);
void tune_face(const Spec &spec, int device, const TuneOptions &options);

} // namespace moegen
