// What a name or a file says of a model's layers, and which of them each entry is for.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "Distributions/Distribution.h"

namespace moegen {

struct ModelLayers {
  std::optional<int> count = std::nullopt; // dense ones too
  std::vector<int> routed = {};            // in rising order; empty if they are not known
};

class Source {
public:
  // `name` is for messages.
  Source(std::string name, int experts) : name_(std::move(name)), experts_(experts) {}

  // One of the named forms, or the path of a JSON or CSV file.
  static Source read(std::string_view source, int experts);
  static Source of_json(std::string name, std::string_view text, int experts);

  // For the readers. Counts that are all 0 make an entry with no load.
  void add(int number, std::span<const double> counts);
  void add(int number, LayerDistribution distribution);
  // Refuses a source with no load. One that has a single entry serves every layer, if its number `is_incidental`.
  void finish(bool is_incidental);

  [[nodiscard]] int experts() const { return experts_; }
  [[nodiscard]] bool serves_all() const { return serves_all_; }
  // Of the entries that have a load.
  [[nodiscard]] std::vector<int> numbers() const;
  // By the file's own number, whatever the model.
  [[nodiscard]] LayerDistribution entry(int number) const;
  // A layer with no load in the source is `real`, or is refused if it is known to have a router.
  [[nodiscard]] LayerDistribution of_layer(int layer, const ModelLayers &model) const;
  // One for each of `count` layers.
  [[nodiscard]] std::vector<LayerDistribution> of_layers(int count, const std::vector<int> &routed = {}) const;

private:
  [[nodiscard]] int size() const { return static_cast<int>(entries_.size()); }
  [[nodiscard]] int last_number() const { return entries_.rbegin()->first; }
  [[nodiscard]] bool has_every_number() const { return last_number() == size() - 1; }
  [[nodiscard]] bool has_only_routed_layers(const ModelLayers &model) const;
  void check_fits(const ModelLayers &model) const;

  std::string name_;
  int experts_;
  std::map<int, std::optional<LayerDistribution>> entries_;
  bool serves_all_ = false;
};

} // namespace moegen
