#pragma once

#include <map>
#include <optional>

#include <CLI/App.hpp>

#include "Kernel/Spec.h"
#include "Models/ModelConfig.h"

namespace moegen::tool {

struct LayerSpec {
  std::vector<int> layers;
  Spec spec;
  std::vector<int> routed_layers = {}; // of the whole model, with any router
};

// The flags that say which spec a command is about: a file or a model, and fields that override it.
class SpecOptions {
public:
  explicit SpecOptions(CLI::App &app);
  SpecOptions(const SpecOptions &) = delete;
  SpecOptions &operator=(const SpecOptions &) = delete;

  [[nodiscard]] bool is_given() const {
    return spec_file_ || config_file_ || mlir_file_ || model_ || !overrides_.empty();
  }
  // Valid specs, the main top-k router first.
  [[nodiscard]] std::vector<LayerSpec> specs() const;
  // The first of them, or that of --layer.
  [[nodiscard]] LayerSpec chosen() const;
  [[nodiscard]] Spec spec() const { return chosen().spec; }
  [[nodiscard]] std::optional<int> layer() const;

private:
  [[nodiscard]] std::vector<LayerSpec> source() const;
  [[nodiscard]] std::vector<LayerSpec> of_model() const;
  [[nodiscard]] std::vector<LayerSpec> overridden(bool main_only) const;

  std::optional<std::string> spec_file_;
  std::optional<std::string> config_file_;
  std::optional<std::string> mlir_file_;
  std::optional<std::string> model_;
  std::optional<std::string> layer_;
  std::string like_;
  Json overrides_ = Json::object();
};

} // namespace moegen::tool
