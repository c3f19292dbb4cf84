// The dispatch, a slot at a time.
#include "Kinds/Rows/Reference.h"
#include "Check/ArgumentTensors.h"
#include "Kinds/Dispatch/Spec.h"
#include "Support/Errors.h"
#include "Tensor/DType.h"

namespace moegen {
namespace {

class Dispatcher {
public:
  Dispatcher(const DispatchDefinition &definition, const Tensors &inputs)
      : definition_(definition), matrix_(definition.matrix()), inputs_(inputs), positions_(inputs.at("positions")) {
    const Signature signature = definition.signature();
    sorted_rows_ = scalars_of(signature, inputs)[signature.at("sorted_rows").slot].integer();
    is_padding_ = find_padding(definition.spec().padding, inputs, sorted_rows_);
  }

  [[nodiscard]] std::int64_t rows() const { return positions_.shape[0]; }

  [[nodiscard]] ExpectedOf expected_of() const {
    return [this](std::int64_t row) {
      const Allowances values = row_of(inputs_.at("hidden"), row);
      std::vector<ExpectedRow> copies;
      for (const std::int64_t position : positions_of(row))
        copies.push_back({matrix_, position, values});
      return copies;
    };
  }

  // The outputs with their padding zeroed, and nothing copied yet.
  [[nodiscard]] Tensors padded_outputs() const {
    Tensors outputs = blank_outputs(definition_.signature(), inputs_);
    const std::size_t row_bytes = std::size_t{1} * matrix_.width * size_of(matrix_.stored_dtype());
    for (std::int64_t row = 0; row < sorted_rows_ && rows() > 0; ++row) {
      if (is_padding_[row] && definition_.zeroes_rows())
        outputs.at("dispatched").bytes.replace(row * row_bytes, row_bytes, row_bytes, '\0');
      for (int group = 0; is_padding_[row] && definition_.zeroes_scales() && group < matrix_.scale_count(); ++group)
        outputs.at("scales").set(scale_index(matrix_, outputs.at("scales"), row, group), 0);
    }
    return outputs;
  }

  // For each row of the buffer. It refuses a row that would be written twice, since either write could win.
  [[nodiscard]] std::vector<bool> unnamed_rows() const {
    const bool zeroes = definition_.zeroes_rows() || definition_.zeroes_scales();
    std::vector<bool> is_unnamed(sorted_rows_, true);
    for (std::int64_t row = 0; row < rows(); ++row) {
      for (const std::int64_t position : positions_of(row)) {
        if (!is_unnamed[position] || (zeroes && is_padding_[position]))
          refuse("positions names the row ", position, is_unnamed[position] ? ", which is padding" : " twice");
        is_unnamed[position] = false;
      }
    }
    return is_unnamed;
  }

private:
  [[nodiscard]] std::vector<std::int64_t> positions_of(std::int64_t row) const {
    std::vector<std::int64_t> kept;
    for (std::int64_t slot = row * positions_.shape[1]; slot < (row + 1) * positions_.shape[1]; ++slot)
      if (const std::int64_t position = positions_.integer(slot); position >= 0 && position < sorted_rows_)
        kept.push_back(position);
    return kept;
  }

  const DispatchDefinition &definition_;
  ResultMatrix matrix_;
  const Tensors &inputs_;
  const Tensor &positions_;
  std::int64_t sorted_rows_;
  std::vector<bool> is_padding_;
};

} // namespace

Tensors DispatchDefinition::reference(const Tensors &inputs) const {
  const Dispatcher dispatcher(*this, inputs);
  return write_rows(dispatcher.expected_of(), dispatcher.rows(), inputs, dispatcher.padded_outputs());
}

Verdict DispatchDefinition::check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const {
  const Dispatcher dispatcher(*this, inputs);
  const std::vector<bool> unnamed = dispatcher.unnamed_rows();
  Verdict verdict = check_rows(dispatcher.expected_of(), spread_rows(dispatcher.rows(), most_rows), inputs, outputs);
  if (verdict.fault || std::ranges::count(unnamed, true) == 0)
    return verdict;
  if (const auto row = find_changed_row(matrix(), unnamed, outputs, dispatcher.padded_outputs()))
    verdict.fault = cat("row ", *row, ", which no position names, was not zeroed or left as the spec says");
  return verdict;
}

} // namespace moegen
