// A routing kernel's parameters, described once for the compiler, the launcher and the tool.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "moegen/router.h"

namespace moegen {

// Every value that a kernel can take. A launch points its parameters into this.
struct BoundArgs {
  RouteArgs given;
  float scale = 1;
  float shared_weight = 1;
};

enum class Role : std::uint8_t {
  Scalar,        // passed by value
  Input,         // a pointer
  OptionalInput, // one that may be null
  Indices,       // an input of i32 or i64, passed as Indices
  Output,
  Counter, // an output that is added to
};

enum class Shape : std::uint8_t {
  One,
  Two,
  Rows,
  Experts,
  FinalIds,
  RowsByStride, // the experts of each row, `row_stride` apart
  RowsByExperts,
  RowsByTopK,
  RowsByColumns,
  TableByTopK,
  ExpertsByReplicas,
};

struct Argument {
  std::string_view name;
  Role role;
  DType dtype; // for Role::Indices, the narrower one
  Shape shape;
  std::size_t offset; // in BoundArgs

  [[nodiscard]] bool is_written() const { return role == Role::Output || role == Role::Counter; }
};

// Those that this spec uses, in the order in which its kernels take them.
std::vector<Argument> arguments_of(const RouterSpec &spec);

struct Extents {
  std::int64_t outer = 1;
  std::optional<std::int64_t> inner = std::nullopt; // of a matrix

  [[nodiscard]] std::vector<std::int64_t> list() const {
    return inner ? std::vector{outer, *inner} : std::vector{outer};
  }
};
// Only the sizes in `sizes` are read.
Extents extents(Shape shape, const RouterSpec &spec, const RouteArgs &sizes);

// Such as "f32 [rows, 8]".
std::string describe(const Argument &argument, const RouterSpec &spec);
// Such as "out: f32 [rows, 8]".
std::string describe_with_role(const Argument &argument, const RouterSpec &spec);

} // namespace moegen
