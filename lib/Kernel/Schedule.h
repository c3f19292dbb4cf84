// How a spec's kernels spread their work. Every legal schedule gives the same bits.
#pragma once

#include <array>
#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace moegen {

struct Space;

// A value for each knob of one space. A kind reads and writes it as a struct of its own, which has
// `static const Space &space()`, and `knobs()` to tie its members in the space's order.
struct Part {
  const Space *space = nullptr;
  std::array<int, 8> values = {};

  template <class Knobs> static Part of(Knobs knobs) {
    return {&Knobs::space(),
            std::apply([](auto... each) { return std::array<int, 8>{static_cast<int>(each)...}; }, knobs.knobs())};
  }
  template <class Knobs> [[nodiscard]] Knobs as() const {
    Knobs knobs;
    std::size_t next = 0;
    std::apply([&]<class... Types>(Types &...each) { ((each = static_cast<Types>(values[next++])), ...); },
               knobs.knobs());
    return knobs;
  }

  [[nodiscard]] std::string name() const;

  // Ties between equally promising parts are settled in this order.
  auto operator<=>(const Part &) const = default;
};

struct Knob {
  std::string_view word;
  std::vector<int> values = {0, 1}; // with these two, it is a switch, named by its word alone
  bool needs_pdl = false;           // to be on

  [[nodiscard]] bool is_switch() const { return values == std::vector{0, 1}; }
};

// Lets the next kernel launch later than at this one's start.
inline Knob late_trigger() { return {.word = "late", .needs_pdl = true}; }

// The choices for one part of a schedule. A name such as "gate-experts16-rows8-late" follows from them.
struct Space {
  std::string_view prefix;
  std::vector<Knob> knobs;
  // For irregular names. `read` may guess, since a name counts only if it is the one that its reading prints.
  std::string (*print)(const Part &) = nullptr;
  Part (*read)(std::string_view name) = nullptr;
  // Rules out the combinations that mean nothing for any spec.
  bool (*admits)(const Part &) = nullptr;

  [[nodiscard]] std::vector<Part> parts() const;
  [[nodiscard]] std::optional<Part> parse(std::string_view name) const;
};

// A part for each of a spec's spaces.
struct Schedule {
  std::vector<Part> parts;

  template <class... Knobs> static Schedule of(const Knobs &...knobs) { return {{Part::of(knobs)...}}; }
  // Null if it has none.
  [[nodiscard]] const Part *find(const Space &space) const;
  template <class Knobs> [[nodiscard]] std::optional<Knobs> get() const {
    const Part *part = find(Knobs::space());
    return part == nullptr ? std::nullopt : std::optional(part->template as<Knobs>());
  }
  // In place of the part of the same space, or else at the end.
  void set(const Part &part);

  // The parts' names, with + between them.
  [[nodiscard]] std::string name() const;

  auto operator<=>(const Schedule &) const = default;
};

// In a name such as "warp-rows4-vec4-late": the number that follows `word`, or else `usual`; and whether it has `word`.
int number_after(std::string_view name, std::string_view word, int usual = 0);
bool has_word(std::string_view name, std::string_view word);

} // namespace moegen
