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
};

enum class Role : std::uint8_t {
  Scalar,  // passed by value
  Input,   // a pointer
  Indices, // an input of i32 or i64, passed as Indices
  Output,
};

enum class Shape : std::uint8_t { One, Rows, Experts, RowsByExperts, RowsByColumns };

struct Argument {
  std::string_view name;
  Role role;
  DType dtype; // for Role::Indices, the narrower one
  Shape shape;
  std::size_t offset; // in BoundArgs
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
Extents extents(Shape shape, const RouterSpec &spec, std::int64_t rows);

// Such as "f32 [rows, 8]".
std::string describe(const Argument &argument, const RouterSpec &spec);

} // namespace moegen
