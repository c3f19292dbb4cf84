// For a kind's Spec.cpp: the fields of its struct's member `quantization`.
#pragma once

#include "Kernel/Fields.h"
#include "Kinds/Rows/Quantization.h"

namespace moegen {

template <class Struct, auto Member> Field quantization_field(std::string_view name, std::string_view help) {
  Field nested = field<Member>(name, help);
  nested.read = [](void *fields, const Json &value, std::string_view key) {
    read_value(static_cast<Struct *>(fields)->quantization.*Member, value, key);
  };
  nested.write = [](const void *fields) {
    return written_value(static_cast<const Struct *>(fields)->quantization.*Member);
  };
  return nested;
}

template <class Struct> std::vector<Field> with_quantization(std::vector<Field> fields) {
  fields.insert(fields.end(),
                {quantization_field<Struct, &Quantization::quantize>(
                     "quantize", "To fp8, with a scale for each group, row or tensor (default: none)"),
                 quantization_field<Struct, &Quantization::quantize_like>(
                     "quantize_like", "Whose bits that gives: vllm (default), vllm_triton, sglang or deepep"),
                 quantization_field<Struct, &Quantization::power_of_two_scales>(
                     "power_of_two_scales", "Round each group's scale up to a power of two"),
                 quantization_field<Struct, &Quantization::column_major_scales>(
                     "column_major_scales", "Store the groups' scales as DeepGEMM reads them")});
  return fields;
}

} // namespace moegen
