// The sort, done plainly.
#include <algorithm>
#include <cstring>
#include <iomanip>
#include <set>

#include "Kinds/Sort/Spec.h"
#include "Support/Figures.h"
#include "Support/Text.h"

namespace moegen {
namespace {

using Integers = std::vector<std::int32_t>;
using Groups = std::vector<Integers>; // each expert's slots

Tensor tensor_of(const Integers &values, std::vector<std::int64_t> shape = {}) {
  Tensor tensor = Tensor::zeros(DType::I32, shape.empty() ? std::vector{std::ssize(values)} : std::move(shape));
  if (!values.empty())
    std::memcpy(tensor.bytes.data(), values.data(), tensor.bytes.size());
  return tensor;
}

std::int32_t length_of(const Integers &values) { return static_cast<std::int32_t>(values.size()); }

std::int32_t below(int experts, std::int64_t id) {
  return id >= 0 && id < experts ? static_cast<std::int32_t>(id) : -1;
}

std::int32_t local_id(const SortSpec &spec, const Tensors &inputs, std::int32_t expert) {
  return below(local_experts(spec), inputs.at("expert_map").integer(expert));
}

Groups slots_by_expert(const SortSpec &spec, const Tensors &inputs) {
  const Tensor &ids = inputs.at("ids");
  const std::int64_t slots = ids.size();
  Groups groups(local_experts(spec));
  for (std::int32_t slot = 0; slot < slots; ++slot) {
    std::int32_t expert = below(spec.experts, ids.integer(slot));
    if (expert >= 0 && spec.sort_map == SortMap::Drop)
      expert = local_id(spec, inputs, expert);
    if (expert >= 0)
      groups[expert].push_back(slot);
  }
  return groups;
}

Tensor counts_of(const Groups &groups) {
  Integers counts(groups.size());
  std::ranges::transform(groups, counts.begin(), length_of);
  return tensor_of(counts);
}

// Where each expert starts if it takes whole blocks, and then the total.
Integers offsets_of(const Groups &groups, std::int64_t block) {
  Integers offsets = {0};
  for (const Integers &group : groups)
    offsets.push_back(offsets.back() + static_cast<std::int32_t>((length_of(group) + block - 1) / block * block));
  return offsets;
}

Tensor positions_of(const Groups &groups, const Integers &starts, const Tensor &ids) {
  Integers positions(ids.size(), -1);
  for (std::size_t expert = 0; expert < groups.size(); ++expert)
    for (std::int32_t position = starts[expert]; const std::int32_t slot : groups[expert])
      positions[slot] = position++;
  return tensor_of(positions, ids.shape);
}

// The room that any ids fit in.
std::int64_t worst_length(const Groups &groups, std::int64_t slots, std::int64_t block) {
  return slots + std::min(slots, std::ssize(groups)) * (block - 1);
}

Tensors blocks(const SortSpec &spec, const Tensors &inputs, const Groups &groups, std::int64_t least_length) {
  const auto slots = static_cast<std::int32_t>(inputs.at("ids").size());
  const std::int64_t block = inputs.at("block_size").integer(0);
  const auto blocks_in = [&](std::int64_t length) { return (length + block - 1) / block; };
  Integers order;
  Integers experts;
  for (std::int32_t expert = 0; expert < std::ssize(groups); ++expert) {
    order.insert(order.end(), groups[expert].begin(), groups[expert].end());
    experts.resize(blocks_in(length_of(order)),
                   spec.sort_map == SortMap::Mark ? local_id(spec, inputs, expert) : expert);
    order.resize(experts.size() * block, slots);
  }
  const std::int32_t total = length_of(order);
  const std::int64_t length = std::max(least_length, worst_length(groups, slots, block));
  order.resize(length, slots);
  experts.resize(blocks_in(length), -1);
  return {{"sorted_ids", tensor_of(order)},
          {"expert_ids", tensor_of(experts)},
          {"num_tokens_post_pad", tensor_of({total})}};
}

Tensors ragged(const SortSpec &spec, const Tensor &weights, const Groups &groups) {
  const std::size_t width = size_of(weights.dtype);
  const Integers offsets = offsets_of(groups, 1);
  Integers scatter;
  Integers gather;
  Tensor sorted_weights = {weights.dtype, {weights.size()}, {}};
  for (const Integers &group : groups) {
    for (const std::int32_t slot : group) {
      scatter.push_back(slot);
      gather.push_back(slot / spec.top_k);
      sorted_weights.bytes.append(weights.bytes, slot * width, width);
    }
  }
  scatter.resize(weights.size(), -1);
  gather.resize(weights.size(), -1);
  sorted_weights.bytes.resize(weights.bytes.size(), '\0');
  return {{"counts", counts_of(groups)},
          {"offsets", tensor_of(offsets)},
          {"scatter", tensor_of(scatter)},
          {"gather", tensor_of(gather)},
          {"sorted_weights", std::move(sorted_weights)},
          {"routed_rows", tensor_of({offsets.back()})}};
}

Tensors block_tables(const Groups &groups, std::int64_t slots) {
  const std::int64_t experts = std::ssize(groups);
  const std::int64_t length = slots <= experts ? slots : experts + (slots - experts) / kTableBlockSizes[0];
  Integers offsets;
  Integers map;
  for (const int size : kTableBlockSizes) {
    Integers line;
    for (std::int32_t expert = 0; expert < experts; ++expert) {
      offsets.push_back(length_of(line));
      for (std::int32_t block = 0; block * size < length_of(groups[expert]); ++block)
        line.push_back(block * 65536 + expert);
    }
    offsets.push_back(length_of(line));
    line.resize(length, -1);
    map.insert(map.end(), line.begin(), line.end());
  }
  return {{"block_offsets", tensor_of(offsets, {std::ssize(kTableBlockSizes), experts + 1})},
          {"block_map", tensor_of(map, {std::ssize(kTableBlockSizes), length})}};
}

Tensors aligned(const Tensors &inputs, const Groups &groups, std::int64_t least_length) {
  const std::int64_t block = inputs.at("block_size").integer(0);
  const Integers offsets = offsets_of(groups, block);
  const std::int64_t worst = worst_length(groups, inputs.at("ids").size(), block);
  Integers experts(std::max(least_length, (worst + block - 1) / block * block), -1);
  Integers ends;
  for (std::int32_t expert = 0; expert < std::ssize(groups); ++expert) {
    std::fill_n(experts.begin() + offsets[expert], groups[expert].size(), expert);
    ends.push_back(offsets[expert] + length_of(groups[expert]));
  }
  return {{"m_indices", tensor_of(experts)},
          {"counts", counts_of(groups)},
          {"offsets", tensor_of(offsets)},
          {"ends", tensor_of(ends)},
          {"routed_rows", tensor_of({offsets.back()})}};
}

Tensors masked(const Tensors &inputs, Groups groups) {
  const std::int64_t capacity = inputs.at("capacity").integer(0);
  Integers starts;
  for (Integers &group : groups) {
    group.resize(std::min(std::ssize(group), capacity));
    starts.push_back(static_cast<std::int32_t>(std::ssize(starts) * capacity));
  }
  return {{"counts", counts_of(groups)}, {"positions", positions_of(groups, starts, inputs.at("ids"))}};
}

Tensors ranks(const SortSpec &spec, std::int64_t rows, const Groups &groups) {
  std::vector<std::set<std::int32_t>> rank_rows(spec.sort_ranks);
  std::vector<std::set<std::int32_t>> node_rows(sort_nodes(spec));
  Tensor in_rank = Tensor::zeros(DType::Bool, {rows, spec.sort_ranks});
  for (int expert = 0; expert < spec.experts; ++expert) {
    const int rank = expert / (spec.experts / spec.sort_ranks);
    for (const std::int32_t slot : groups[expert]) {
      const std::int32_t row = slot / spec.top_k;
      rank_rows[rank].insert(row);
      node_rows[rank / kRanksPerNode].insert(row);
      in_rank.set(std::int64_t{row} * spec.sort_ranks + rank, 1);
    }
  }
  const auto sizes_of = [](const std::vector<std::set<std::int32_t>> &sets) {
    Integers sizes(sets.size());
    std::ranges::transform(sets, sizes.begin(), [](const auto &set) { return static_cast<std::int32_t>(set.size()); });
    return tensor_of(sizes);
  };
  return {{"counts", counts_of(groups)},
          {"rank_counts", sizes_of(rank_rows)},
          {"node_counts", sizes_of(node_rows)},
          {"in_rank", std::move(in_rank)}};
}

// A layout that has a `sorted_length` is made at least `least_length` long.
Tensors sorted(const SortSpec &spec, const Tensors &inputs, std::int64_t least_length) {
  const Tensor &ids = inputs.at("ids");
  const Groups groups = slots_by_expert(spec, inputs);
  if (spec.sort == Sort::Masked)
    return masked(inputs, groups);
  if (spec.sort == Sort::Ranks)
    return ranks(spec, ids.shape[0], groups);
  Tensors outputs;
  if (spec.sort == Sort::Ragged)
    outputs = ragged(spec, inputs.at("weights"), groups);
  else
    outputs =
        spec.sort == Sort::Blocks ? blocks(spec, inputs, groups, least_length) : aligned(inputs, groups, least_length);
  if (has_positions(spec))
    outputs["positions"] =
        positions_of(groups, offsets_of(groups, has_block_size(spec) ? inputs.at("block_size").integer(0) : 1), ids);
  if (spec.sort_block_tables)
    outputs.merge(block_tables(groups, ids.size()));
  return outputs;
}

std::optional<std::string> difference(const std::string &name, const Tensor &got, const Tensor &wanted) {
  if (got.bytes.size() != wanted.bytes.size())
    return cat(name, " has ", counted(got.size(), "element"), ", expected ", wanted.size());
  if (got.bytes == wanted.bytes)
    return std::nullopt;
  const std::int64_t index =
      (std::ranges::mismatch(got.bytes, wanted.bytes).in1 - got.bytes.begin()) / size_of(wanted.dtype);
  return cat(std::setprecision(10), name, '[', index, "] is ", got.number(index), ", expected ", wanted.number(index));
}

} // namespace

Tensors SortDefinition::reference(const Tensors &inputs) const {
  const std::int64_t length = inputs.contains("sorted_length") ? inputs.at("sorted_length").integer(0) : 0;
  return sorted(spec(), inputs, length);
}

// It is always checked whole. `sorted_ids` and `m_indices` may be longer than they have to be.
Verdict SortDefinition::check(const Tensors &inputs, const Tensors &outputs, std::int64_t /*most_rows*/) const {
  Verdict verdict;
  verdict.rows = inputs.at("ids").shape[0];
  const char *longest = spec().sort == Sort::Blocks ? "sorted_ids" : "m_indices";
  for (const auto &[name, wanted] : sorted(spec(), inputs, has_block_size(spec()) ? outputs.at(longest).size() : 0))
    if (!verdict.fault)
      verdict.fault = difference(name, outputs.at(name), wanted);
  return verdict;
}

} // namespace moegen
