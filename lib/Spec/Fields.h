// The fields of each kind of spec, by name.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <variant>

#include "Spec/AnySpec.h"

namespace moegen {

template <class Spec, class... Types> using MemberOf = std::variant<Types Spec::*...>;

template <class Spec> struct Field {
  std::string_view name;
  MemberOf<Spec, int, std::optional<int>, double, std::optional<double>, bool, std::string, DType, std::optional<DType>,
           Bias, VlBias, Select, Remap, Guard, Sort, SortMap, Formula>
      member;
  std::string_view help = {}; // none where the router has the field too
};

template <class Spec> inline constexpr auto kFields = nullptr;

template <>
inline constexpr auto kFields<RouterSpec> = std::to_array<Field<RouterSpec>>({
    {"experts", &RouterSpec::experts, "Columns of the logits, 1 to 4096"},
    {"top_k", &RouterSpec::top_k, "Routed experts a row, 1 to 64"},
    {"score", &RouterSpec::score, "softmax (default), sigmoid, sqrtsoftplus, or an expression in x"},
    {"logit_bias", &RouterSpec::logit_bias, "Add a bias to the logits"},
    {"logit_scale", &RouterSpec::logit_scale, "Multiply the logits by this (default 1)"},
    {"softcap", &RouterSpec::softcap, "Cap the logits at c * tanh(z / c) (default 0: off)"},
    {"bias", &RouterSpec::bias, "What the selection bias is added to: none (default), score or logit"},
    {"vl_bias", &RouterSpec::vl_bias, "How image rows are told: none (default), token_range or mask"},
    {"groups", &RouterSpec::groups, "Equal, contiguous groups of experts (default 1)"},
    {"groups_kept", &RouterSpec::groups_kept, "Groups that a row may choose from (default: all)"},
    {"group_top", &RouterSpec::group_top, "Best keys summed into a group's value (default 2 with a bias, else 1)"},
    {"select", &RouterSpec::select, "top_k (default), table, given or sample"},
    {"renormalize", &RouterSpec::renormalize, "Divide the weights by their sum (default true)"},
    {"epsilon", &RouterSpec::epsilon, "Added to that sum (default 0)"},
    {"scale", &RouterSpec::scale, "Multiply the weights by this (default 1)"},
    {"expert_scale", &RouterSpec::expert_scale, "Multiply each weight by its expert's own scale"},
    {"shared_experts", &RouterSpec::shared_experts, "Extra columns for shared experts (default 0)"},
    {"shared_weight", &RouterSpec::shared_weight, "Their weight (default 1)"},
    {"shared_id", &RouterSpec::shared_id, "The first one's id (default: experts)"},
    {"shared_relative", &RouterSpec::shared_relative, "Multiply their weight by the sum of the routed weights"},
    {"remap", &RouterSpec::remap, "From logical to physical ids: none (default), static or replicas"},
    {"count_load", &RouterSpec::count_load, "Count the rows routed to each final id"},
    {"guard", &RouterSpec::guard, "How padding rows are told: none (default), count or mask"},
    {"padding_id", &RouterSpec::padding_id, "The id in padding rows: -1 (default) or 0"},
    {"logits_dtype", &RouterSpec::logits_dtype, "f32 (default), bf16 or f16"},
    {"weights_dtype", &RouterSpec::weights_dtype, "f32 (default), bf16 or f16"},
    {"ids_dtype", &RouterSpec::ids_dtype, "i32 (default), u32 or i64"},
    {"packed", &RouterSpec::packed, "One i32 output: the id above a bf16 weight"},
    {"pdl", &RouterSpec::pdl, "Programmatic dependent launch, from sm_90 on (default true)"},
    {"constant_tables", &RouterSpec::constant_tables, "Promise that no running kernel writes the model's parameters"},
    {"logical_ids", &RouterSpec::logical_ids, "Also write the ids as they are before the remap"},
    {"dense_weights", &RouterSpec::dense_weights, "Also write a weight for every expert, 0 if it was not chosen"},
    {"dense_logits", &RouterSpec::dense_logits, "Also write the logits, with the experts not chosen pushed far down"},
    {"hidden_size", &RouterSpec::hidden_size, "Project hidden states of this width to the logits (default 0: no gate)"},
    {"hidden_dtype", &RouterSpec::hidden_dtype, "bf16 (default) or f16"},
    {"gate_dtype", &RouterSpec::gate_dtype, "Of the gate's weights: the hidden states' (default) or f32"},
    {"sort", &RouterSpec::sort, "Sort the ids by expert: none (default), blocks or ragged"},
    {"sort_experts", &RouterSpec::sort_experts, "How many ids the sort knows (default: all that the router gives)"},
    {"sort_map", &RouterSpec::sort_map, "What becomes of other ranks' experts: none (default), drop or mark"},
    {"zero_dropped_groups", &RouterSpec::zero_dropped_groups,
     "Give dropped groups' experts the key 0, and let them win"},
});

template <>
inline constexpr auto kFields<GateSpec> = std::to_array<Field<GateSpec>>({
    {"experts", &GateSpec::experts},
    {"hidden_size", &GateSpec::hidden_size},
    {"hidden_dtype", &GateSpec::hidden_dtype},
    {"gate_dtype", &GateSpec::gate_dtype},
    {"logits_dtype", &GateSpec::logits_dtype},
    {"pdl", &GateSpec::pdl},
    {"constant_tables", &GateSpec::constant_tables},
});

template <>
inline constexpr auto kFields<SortSpec> = std::to_array<Field<SortSpec>>({
    {"experts", &SortSpec::experts},
    {"top_k", &SortSpec::top_k},
    {"sort", &SortSpec::sort},
    {"sort_map", &SortSpec::sort_map},
    {"ids_dtype", &SortSpec::ids_dtype},
    {"weights_dtype", &SortSpec::weights_dtype},
    {"pdl", &SortSpec::pdl},
});

template <>
inline constexpr auto kFields<ActivationSpec> = std::to_array<Field<ActivationSpec>>({
    {"formula", &ActivationSpec::formula, "An activation: silu_and_mul (default), gelu_and_mul, relu2 and others"},
    {"width", &ActivationSpec::width, "Columns of an activation's output"},
    {"dtype", &ActivationSpec::dtype, "Of an activation's input and output: bf16 (default), f16 or f32"},
    {"pdl", &ActivationSpec::pdl},
    {"limit", &ActivationSpec::limit, "Where a clamped activation clamps"},
    {"alpha", &ActivationSpec::alpha, "What it multiplies the sigmoid's argument by"},
    {"beta", &ActivationSpec::beta, "What it adds to u"},
    {"gate_cap", &ActivationSpec::gate_cap, "situ's soft cap on g"},
    {"up_cap", &ActivationSpec::up_cap, "situ's soft cap on u"},
});

} // namespace moegen
