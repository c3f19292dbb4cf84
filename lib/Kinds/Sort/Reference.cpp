// The sort, done plainly.
#include <algorithm>
#include <cstring>
#include <iomanip>

#include "Kinds/Sort/Spec.h"
#include "Support/Text.h"

namespace moegen {
namespace {

using Integers = std::vector<std::int32_t>;

Tensor tensor_of(const Integers &values) {
  Tensor tensor = Tensor::zeros(DType::I32, {std::ssize(values)});
  if (!values.empty())
    std::memcpy(tensor.bytes.data(), values.data(), tensor.bytes.size());
  return tensor;
}

std::int32_t length_of(const Integers &values) { return static_cast<std::int32_t>(values.size()); }

std::int32_t in_range(const SortSpec &spec, std::int64_t id) {
  return id >= 0 && id < spec.experts ? static_cast<std::int32_t>(id) : -1;
}

std::int32_t local_id(const SortSpec &spec, const Tensors &inputs, std::int32_t expert) {
  return in_range(spec, inputs.at("expert_map").integer(expert));
}

std::vector<Integers> slots_by_expert(const SortSpec &spec, const Tensors &inputs) {
  const Tensor &ids = inputs.at("ids");
  const std::int64_t slots = ids.size();
  std::vector<Integers> groups(spec.experts);
  for (std::int32_t slot = 0; slot < slots; ++slot) {
    std::int32_t expert = in_range(spec, ids.integer(slot));
    if (expert >= 0 && spec.sort_map == SortMap::Drop)
      expert = local_id(spec, inputs, expert);
    if (expert >= 0)
      groups[expert].push_back(slot);
  }
  return groups;
}

Tensors blocks(const SortSpec &spec, const Tensors &inputs, std::int64_t least_length) {
  const std::vector<Integers> groups = slots_by_expert(spec, inputs);
  const auto slots = static_cast<std::int32_t>(inputs.at("ids").size());
  const std::int64_t block = inputs.at("block_size").integer(0);
  const auto blocks_in = [&](std::int64_t length) { return (length + block - 1) / block; };
  Integers sorted;
  Integers experts;
  for (std::int32_t expert = 0; expert < spec.experts; ++expert) {
    sorted.insert(sorted.end(), groups[expert].begin(), groups[expert].end());
    experts.resize(blocks_in(length_of(sorted)),
                   spec.sort_map == SortMap::Mark ? local_id(spec, inputs, expert) : expert);
    sorted.resize(experts.size() * block, slots);
  }
  const std::int32_t total = length_of(sorted);
  const std::int64_t length = std::max(least_length, slots + std::min(slots, spec.experts) * (block - 1));
  sorted.resize(length, slots);
  experts.resize(blocks_in(length), -1);
  return {{"sorted_ids", tensor_of(sorted)},
          {"expert_ids", tensor_of(experts)},
          {"num_tokens_post_pad", tensor_of({total})}};
}

Tensors ragged(const SortSpec &spec, const Tensors &inputs) {
  const Tensor &weights = inputs.at("weights");
  const std::size_t width = size_of(weights.dtype);
  Integers counts;
  Integers offsets = {0};
  Integers scatter;
  Integers gather;
  Tensor sorted_weights = {weights.dtype, {weights.size()}, {}};
  for (const Integers &group : slots_by_expert(spec, inputs)) {
    for (const std::int32_t slot : group) {
      scatter.push_back(slot);
      gather.push_back(slot / spec.top_k);
      sorted_weights.bytes.append(weights.bytes, slot * width, width);
    }
    counts.push_back(length_of(group));
    offsets.push_back(length_of(scatter));
  }
  scatter.resize(weights.size(), -1);
  gather.resize(weights.size(), -1);
  sorted_weights.bytes.resize(weights.bytes.size(), '\0');
  return {{"counts", tensor_of(counts)},
          {"offsets", tensor_of(offsets)},
          {"scatter", tensor_of(scatter)},
          {"gather", tensor_of(gather)},
          {"sorted_weights", std::move(sorted_weights)},
          {"routed_rows", tensor_of({offsets.back()})}};
}

std::optional<std::string> difference(const std::string &name, const Tensor &got, const Tensor &wanted) {
  if (got.bytes.size() != wanted.bytes.size())
    return cat(name, " has ", got.size(), " elements, expected ", wanted.size());
  if (got.bytes == wanted.bytes)
    return std::nullopt;
  const std::int64_t index =
      (std::ranges::mismatch(got.bytes, wanted.bytes).in1 - got.bytes.begin()) / size_of(wanted.dtype);
  return cat(std::setprecision(10), name, '[', index, "] is ", got.number(index), ", expected ", wanted.number(index));
}

} // namespace

Tensors SortDefinition::reference(const Tensors &inputs) const {
  const std::int64_t length = inputs.contains("sorted_length") ? inputs.at("sorted_length").integer(0) : 0;
  return spec().sort == Sort::Blocks ? blocks(spec(), inputs, length) : ragged(spec(), inputs);
}

// It is always checked whole. `sorted_ids` may be longer than it has to be.
Verdict SortDefinition::check(const Tensors &inputs, const Tensors &outputs, std::int64_t /*most_rows*/) const {
  Verdict verdict;
  verdict.rows = inputs.at("ids").shape[0];
  for (const auto &[name, wanted] :
       spec().sort == Sort::Blocks ? blocks(spec(), inputs, outputs.at("sorted_ids").size()) : ragged(spec(), inputs))
    if (!verdict.fault)
      verdict.fault = difference(name, outputs.at(name), wanted);
  return verdict;
}

} // namespace moegen
