// What a launch is given, described once for the compiler, the launcher and the tool.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "Spec/AnySpec.h"
#include "Spec/Formulas.h"
#include "moegen/router.h"

namespace moegen {

// Every value that a kernel can take. A launch points its parameters into this. The gate and the sort use the
// router's fields, which is how one's output becomes the next one's input.
struct BoundArgs {
  RouteArgs given;
  float scale = 1;
  float shared_weight = 1;
  std::int64_t sorted_blocks = 0;

  const void *input = nullptr;
  std::int64_t input_stride = 0;
  void *output = nullptr;
  std::int64_t output_stride = 0;
  Constants constants = {};

  template <class T> [[nodiscard]] T &at(std::size_t offset) {
    return *reinterpret_cast<T *>(reinterpret_cast<char *>(this) + offset);
  }
  template <class T> [[nodiscard]] const T &at(std::size_t offset) const {
    return *reinterpret_cast<const T *>(reinterpret_cast<const char *>(this) + offset);
  }
};

enum class Role : std::uint8_t {
  Scalar,        // passed by value
  Input,         // a pointer
  OptionalInput, // one that may be null
  Indices,       // an input of i32 or i64, passed as Indices
  Output,
  OptionalOutput,
  Counter, // an output that is added to
};

// A size: a constant, times the launch's value of that name if there is one.
struct Extent {
  std::int64_t factor = 1;
  std::string_view name = {};
  std::size_t offset = 0; // of that value, in BoundArgs

  [[nodiscard]] std::int64_t in(const BoundArgs &bound) const {
    return name.empty() ? factor : factor * bound.at<std::int64_t>(offset);
  }
};

struct Argument {
  std::string_view name;
  Role role;
  DType dtype;        // for Role::Indices, the narrower one
  std::size_t offset; // in BoundArgs
  Extent outer = {};
  std::optional<Extent> inner = std::nullopt;  // of a matrix
  std::optional<Extent> stride = std::nullopt; // of one whose rows need not be packed

  [[nodiscard]] bool is_output() const { return role == Role::Output || role == Role::OptionalOutput; }
  [[nodiscard]] bool is_written() const { return is_output() || role == Role::Counter; }
  [[nodiscard]] bool is_optional() const { return role == Role::OptionalInput || role == Role::OptionalOutput; }
  // Only the sizes in `bound` are read.
  [[nodiscard]] std::vector<std::int64_t> shape(const BoundArgs &bound) const;

  [[nodiscard]] Indices pointer(const BoundArgs &bound) const;
  void point(BoundArgs &bound, const void *data, DType held) const;
};

// Those that this spec uses, in the order in which its kernels take them. For a router with a gate, see spec_at().
std::vector<Argument> arguments_of(const AnySpec &spec);
// Those of any row count.
std::vector<Argument> any_arguments_of(const AnySpec &spec);
// Those of any spec of this one's kind. Only their names and roles hold.
std::vector<Argument> arguments_of_kind(const AnySpec &spec);

// arguments_of() at each row count, worked out ahead so that a launch allocates nothing.
class ArgumentsByRows {
public:
  explicit ArgumentsByRows(const AnySpec &spec)
      : with_gate_(arguments_of(spec)), past_gate_(arguments_of(spec_at(spec, kMostGateRows + 1))) {}

  [[nodiscard]] std::span<const Argument> at(std::int64_t rows) const {
    return rows <= kMostGateRows ? with_gate_ : past_gate_;
  }

private:
  std::vector<Argument> with_gate_;
  std::vector<Argument> past_gate_;
};

// It is in no such list, since it holds nothing for the caller.
Argument workspace_argument(DType dtype);

// Whether a file gives the argument as a tensor. The other scalars follow from the spec and from shapes.
bool is_given_as_tensor(const Argument &argument);

// Such as "f32 [rows, 8]".
std::string describe(const Argument &argument);
// Such as "out: f32 [rows, 8]".
std::string describe_with_role(const Argument &argument);

} // namespace moegen
