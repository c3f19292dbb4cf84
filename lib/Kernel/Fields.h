// For a kind's Spec.cpp: the table of its struct's members.
#pragma once

#include <algorithm>
#include <type_traits>

#include "Kernel/FieldChecks.h"
#include "Kernel/SpecJson.h"

namespace moegen {

inline void read_value(int &target, const Json &value, std::string_view field) { target = as_int(value, field); }
inline void read_value(double &target, const Json &value, std::string_view field) { target = as_number(value, field); }
inline void read_value(bool &target, const Json &value, std::string_view field) { target = as_bool(value, field); }
inline void read_value(std::string &target, const Json &value, std::string_view field) {
  target = trim(as_string(value, field));
}

template <class Enum> void read_value(Enum &target, const Json &value, std::string_view field) {
  const std::string word = as_string(value, field);
  const auto found = std::ranges::find(kNames<Enum>, usual_spelling(word));
  if (found != kNames<Enum>.end())
    target = static_cast<Enum>(found - kNames<Enum>.begin());
  else if (std::is_same_v<Enum, DType>)
    refuse(field, " must be ", is_float(static_cast<DType>(target)) ? "f32, bf16 or f16" : "i32, u32 or i64", ", not ",
           quote(word));
  else
    refuse(field, " must be one of ", join(kNames<Enum>, ", "), ", not ", quote(word));
}

template <class Held> void read_value(std::optional<Held> &target, const Json &value, std::string_view field) {
  Held given{};
  if (!value.is_null())
    read_value(given, value, field);
  target = value.is_null() ? std::nullopt : std::optional(given);
}

template <class Held> Json written_value(const Held &value) {
  if constexpr (std::is_enum_v<Held>)
    return name_of(value);
  else
    return value;
}

template <class Held> Json written_value(const std::optional<Held> &value) {
  return value ? written_value(*value) : Json();
}

template <auto Member> Field field(std::string_view name, std::string_view help = {}) {
  return [&]<class Struct, class Held>(Held Struct::* /*member*/) {
    return Field{name,
                 help,
                 std::is_same_v<Held, bool>,
                 /*is_required=*/false,
                 [](void *fields, const Json &value, std::string_view key) {
                   read_value(static_cast<Struct *>(fields)->*Member, value, key);
                 },
                 [](const void *fields) { return written_value(static_cast<const Struct *>(fields)->*Member); }};
  }(Member);
}

inline Field required(Field field) {
  field.is_required = true;
  return field;
}

} // namespace moegen
