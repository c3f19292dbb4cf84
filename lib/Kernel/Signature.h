// What a launch call is given, described once for the compiler, the launch checks, the tool and every public face.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "Kernel/Buckets.h"
#include "Kernel/Extent.h"
#include "Tensor/DType.h"

namespace moegen {

enum class Role : std::uint8_t {
  Size,   // an i64 that a tensor's shape gives, where tensors have shapes
  Stride, // likewise, of a tensor's rows
  Number, // an i64 that only the caller can give
  Factor, // an f32 that the spec gives, unless the caller does
  Input,
  Indices, // an input of i32 or i64
  Output,
  Counter, // an output that is added to
  Workspace,
};

struct Argument {
  std::string_view name;
  Role role;
  DType dtype = DType::I64; // for Role::Indices, the narrower one
  std::vector<Extent> shape = {};
  std::optional<Extent> stride = std::nullopt; // of a matrix whose rows need not be packed
  bool is_optional = false;                    // a pointer may be null; an integer of 0 means `least`

  // Of an integer.
  Extent least = std::numeric_limits<std::int64_t>::min();
  Extent most = std::numeric_limits<std::int64_t>::max();
  // Of a factor, which must be finite too. `check` throws.
  double usual = 0;
  void (*check)(std::string_view name, double value) = nullptr;

  bool leads = false;         // this tensor's first axis gives `rows`
  bool is_cold = false;       // it is too large to stay in L2 between calls, as a model's weights are
  bool is_total = false;      // if this output is given, a call with no rows still launches, to write it
  bool is_listed = true;      // for people, and to the compiler
  std::string_view hint = {}; // follows a refusal of its value, dtype or shape

  std::size_t slot = 0; // in a Frame; the signature sets it

  [[nodiscard]] bool is_integer() const { return role < Role::Factor; }
  [[nodiscard]] bool has_range() const { return least != Extent(std::numeric_limits<std::int64_t>::min()); }
  [[nodiscard]] bool is_scalar() const { return role <= Role::Factor; }
  [[nodiscard]] bool is_written() const { return role >= Role::Output; }
  // Whether a file of inputs holds it. The other scalars follow from the spec and from shapes.
  [[nodiscard]] bool is_given_as_tensor() const {
    return role == Role::Number ? !is_optional : role == Role::Input || role == Role::Indices || role == Role::Counter;
  }
  // A tensor of one element may also have no axes.
  [[nodiscard]] bool is_one_element() const { return shape.size() == 1 && shape[0] == Extent(1); }
  [[nodiscard]] std::vector<std::int64_t> shape_in(const Frame &frame) const;

  // Such as "f32 [rows, 8]", and "out: f32 [rows, 8]".
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] std::string describe_with_role() const;
};

class Signature {
public:
  // It starts with `rows`. `hint` says what to do about more.
  explicit Signature(std::int64_t most_rows = kMostRows, std::string_view hint = {});

  // In the order in which kernels take them. A stride follows its matrix by itself.
  void add(const Argument &argument);
  // The name of one that is not used is remembered, to tell it from a misspelt one.
  void add_if(bool used, const Argument &argument);
  // Once every argument is added. Each kernel that is given the workspace has all of it.
  void finish(const Extent &workspace_bytes = 0);

  [[nodiscard]] std::span<const Argument> arguments() const { return arguments_; }
  [[nodiscard]] std::vector<Argument> listed() const;
  [[nodiscard]] const std::vector<std::string_view> &unused_names() const { return unused_names_; }
  // Null if there is none.
  [[nodiscard]] const Argument *find(std::string_view name) const;
  [[nodiscard]] const Argument &at(std::string_view name) const;
  // The tensor whose first axis gives `rows`.
  [[nodiscard]] const Argument &lead() const;
  [[nodiscard]] Extent placed(Extent extent) const;

  [[nodiscard]] std::int64_t most_rows() const { return arguments_.front().most.in(usual_); }
  // Enough for any call of up to `max_rows` rows, under any schedule.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_rows) const { return workspace_bytes_.at(max_rows); }
  [[nodiscard]] std::size_t workspace_bytes(const Frame &frame) const { return workspace_bytes_.in(frame); }
  [[nodiscard]] const Extent &workspace_extent() const { return workspace_bytes_; }
  // They are the last two arguments of every signature.
  [[nodiscard]] std::size_t workspace_slot() const { return arguments_.size() - 2; }
  [[nodiscard]] std::size_t workspace_bytes_slot() const { return arguments_.size() - 1; }

  // No pointers and no sizes, and the spec's factors.
  [[nodiscard]] const Frame &usual() const { return usual_; }
  void check_rows(std::int64_t rows) const;
  // Fills in the integers that were left 0, and refuses those that are out of range.
  void complete(Frame &frame) const;
  // Whether a call with these values has anything to launch.
  [[nodiscard]] bool has_work(const Frame &frame) const;

private:
  std::vector<Argument> arguments_;
  std::vector<std::string_view> unused_names_;
  std::vector<std::size_t> ranged_slots_; // of the integers that complete() must visit
  Extent workspace_bytes_ = 0;
  Frame usual_;
};

} // namespace moegen
