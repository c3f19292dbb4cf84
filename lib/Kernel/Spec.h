// The one interface that every kind of kernel implements, and through which all other code sees it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "Kernel/Schedule.h"
#include "Kernel/Signature.h"
#include "Kernel/Target.h"
#include "Kernel/Verdict.h"
#include "Support/JsonFwd.h"
#include "Tensor/Tensor.h"

namespace moegen {

class Definition;
struct Launch;
namespace moe {
class KernelBuilder;
}

// A spec of any kind, as an immutable value. A kind's public struct converts to it, through that kind's define().
class Spec {
public:
  template <class Struct>
    requires requires(const Struct &fields) { define(fields); }
  Spec(const Struct &fields) : definition_(define(fields)) {} // NOLINT(google-explicit-constructor)

  const Definition *operator->() const { return definition_.get(); }
  // Null if it is of another kind.
  template <class Struct> [[nodiscard]] const Struct *as() const;

  bool operator==(const Spec &other) const;

private:
  std::shared_ptr<const Definition> definition_;
};

// One member of a kind's public struct, as JSON and the tool's flags know it. Kernel/Fields.h makes these.
struct Field {
  std::string_view name;
  std::string_view help; // none if an earlier kind has a field of this name
  bool is_switch;
  bool is_required; // and is 0 until it is set
  void (*read)(void *fields, const Json &value, std::string_view name);
  Json (*write)(const void *fields);
};

struct Kind {
  std::string_view name; // the value of "kernel"
  std::vector<Field> fields;
  Spec blank;                        // with nothing set
  std::string_view dtype_field = {}; // that a sweep's `dtypes` set
  bool is_default = false;           // of a spec that names no kind
};

enum class Sample : std::uint8_t {
  Ordinary, // logits from N(0, 1.5^2), biases from N(0, 0.1^2), evenly spread ids, and no padding
  Hard,     // every other row holds ties, NaN, infinities, extremes or stale ids, and some rows are padding
};

// What `moe-gen explain` says of one step.
struct Step {
  std::string name;
  std::string text;
};

// A call that gives the tensor which leads `spec` runs that spec instead, as one with logits skips a router's gate. If
// it gives both specs' leading tensors, it does so only above `rows`.
struct Shortcut {
  Spec spec;
  std::int64_t rows;

  // By a call that gives its leading tensor.
  [[nodiscard]] bool is_taken(bool gives_both, std::int64_t call_rows) const { return !gives_both || call_rows > rows; }
};

// From this far on, the heuristic is a better guess than another spec's tuning record.
inline constexpr double kTooFar = 1;
inline constexpr std::size_t kMostTimed = 48;

// What a kind says of one spec. Only the first group may be asked of a spec that is not valid.
class Definition {
public:
  virtual ~Definition() = default;

  // Its fields. DefinitionOf gives all that every struct answers alike.
  [[nodiscard]] virtual const Kind &kind() const = 0;
  [[nodiscard]] virtual const void *fields() const = 0;
  [[nodiscard]] virtual bool equals(const Definition &other) const = 0;
  [[nodiscard]] virtual bool uses_pdl() const = 0;
  // With the fields that a JSON object names. The result is not validated, since more overrides may follow.
  [[nodiscard]] virtual Spec with(const Json &changes) const = 0;
  // Throws an Error that names the field at fault.
  virtual void validate() const = 0;
  // Without its factors, and with nothing set that changes no kernel. Specs that share their kernels give equal ones.
  [[nodiscard]] virtual Spec of_kernels() const = 0;
  [[nodiscard]] virtual Signature signature() const = 0;
  // What it would lend to a spec of another kind, as a router has a gate's sizes.
  [[nodiscard]] virtual std::optional<Spec> as_kind(const Kind & /*kind*/) const { return std::nullopt; }

  [[nodiscard]] virtual std::optional<Shortcut> shortcut() const { return std::nullopt; }
  // With the values that the kernels use in place of those that are unset.
  [[nodiscard]] virtual Spec resolved() const = 0;
  [[nodiscard]] virtual std::vector<Step> explain() const = 0;
  // With any text of the user's printed afresh from what it means, so that none reaches emitted source.
  [[nodiscard]] virtual Spec printable() const { return of_kernels(); }

  // Its schedules: a space for each part of a name, in order.
  [[nodiscard]] virtual std::vector<const Space *> spaces() const = 0;
  // Why the parts that `schedule` has cannot run, or null. Their knobs have values of their spaces.
  [[nodiscard]] virtual const char *objection(const Schedule &schedule, const Target &target) const = 0;
  // How far a legal part is from the ideal for this many rows. Only the order matters.
  [[nodiscard]] virtual double penalty(const Part &part, std::int64_t rows, const Target &target) const = 0;
  // The row count to choose a part for, which other parts of `schedule` may make differ from the batch's.
  [[nodiscard]] virtual std::int64_t rows_in_effect(const Space & /*space*/, const Schedule & /*schedule*/,
                                                    std::int64_t rows) const {
    return rows;
  }
  // A variant of `schedule` whose parts rule out as few choices of the others as can be.
  [[nodiscard]] virtual Schedule loosened(Schedule schedule) const { return schedule; }

  // Its kernels, in the order in which they run. The schedule is legal.
  [[nodiscard]] virtual std::vector<Launch> launches(const Schedule &schedule, std::int64_t rows,
                                                     const Target &target) const = 0;
  // The row counts above 0 after which that list changes.
  [[nodiscard]] virtual std::set<std::int64_t> switching_rows(const Schedule & /*schedule*/) const { return {}; }
  // The IR of a launch whose spec this is.
  virtual void build(moe::KernelBuilder &kernel, const Launch &launch) const = 0;

  // Its truth, which never sees the IR.
  [[nodiscard]] virtual Tensors sample(std::int64_t rows, Sample sample, std::uint64_t seed) const = 0;
  [[nodiscard]] virtual Tensors reference(const Tensors &inputs) const = 0;
  // Of up to `most_rows` rows, evenly spread, the first and last among them.
  [[nodiscard]] virtual Verdict check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const = 0;
  // Refuses inputs of the right shapes whose values a kernel would silently make nothing of.
  virtual void check_values(const Tensors & /*inputs*/) const {}

  // Its tuning.
  // Buckets past this are tuned only on request, since their tensors would be too large to make up.
  [[nodiscard]] virtual std::int64_t most_timed_rows() const { return kMostRows; }
  // Hard rows that run the same kernels as the timed ones, and leave the last block partial.
  [[nodiscard]] virtual std::int64_t hard_rows(std::int64_t timed) const {
    return std::max<std::int64_t>(timed - 1, 1);
  }
  // How many variations of one part are timed at this row count; past them, the order of promise is trusted.
  [[nodiscard]] virtual std::size_t most_timed(const Space & /*space*/, std::int64_t /*rows*/) const {
    return kMostTimed;
  }
  [[nodiscard]] virtual bool is_worth_timing(const Part & /*part*/, std::int64_t /*rows*/) const { return true; }
  // The folder of its records, in which near specs look too.
  [[nodiscard]] virtual std::string shape() const { return std::string(kind().name); }
  // How unlike a different spec of this kind is, for the use of its records. Both are as of_kernels() gives them.
  [[nodiscard]] virtual double distance(const Spec &recorded) const;
  // A spec with one part fewer, whose choices fill in where this one has no record.
  [[nodiscard]] virtual std::optional<Spec> simpler() const { return std::nullopt; }
};

// Sets the members of `kind`'s struct that `changes` names, and gives the version of the format that it was in.
int apply_fields(const Kind &kind, void *fields, const Json &changes);

template <class Struct> class DefinitionOf : public Definition {
public:
  explicit DefinitionOf(Struct spec) : spec_(std::move(spec)) {}

  [[nodiscard]] const Struct &spec() const { return spec_; }
  [[nodiscard]] const void *fields() const final { return &spec_; }
  [[nodiscard]] bool uses_pdl() const final { return spec_.pdl; }
  [[nodiscard]] bool equals(const Definition &other) const final {
    return &other.kind() == &kind() && *static_cast<const Struct *>(other.fields()) == spec_;
  }
  [[nodiscard]] Spec with(const Json &changes) const final {
    Struct changed = spec_;
    upgrade(changed, apply_fields(kind(), &changed, changes));
    return changed;
  }

protected:
  // Gives fields that were read from an earlier version of the format their meaning in this one.
  virtual void upgrade(Struct & /*fields*/, int /*version*/) const {}

private:
  Struct spec_;
};

template <class Struct> const Struct *Spec::as() const {
  const auto *typed = dynamic_cast<const DefinitionOf<Struct> *>(definition_.get());
  return typed == nullptr ? nullptr : &typed->spec();
}

inline bool Spec::operator==(const Spec &other) const { return definition_->equals(*other.definition_); }

// A row count for each bucket that the spec can reach, but for those whose leading tensor would be too large to make
// up.
std::vector<std::int64_t> typical_rows(const Spec &spec);

} // namespace moegen
