#include "Fuzz/Targets.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "Cache/Export.h"
#include "Cache/Manifest.h"
#include "Check/ArgumentTensors.h"
#include "Distributions/Source.h"
#include "Kernel/Expression.h"
#include "Kernel/Launch.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Activation/Spec.h"
#include "Kinds/Registry.h"
#include "Kinds/Router/Chain.h"
#include "Models/ConfigLayers.h"
#include "Models/ModelConfig.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Support/Hash.h"
#include "Tensor/Safetensors.h"

namespace moegen::test {
namespace {

void require(bool holds, const char *promise) {
  if (!holds)
    throw std::logic_error(cat("it does not hold that ", promise));
}

// `read` may refuse. Nothing that `check` does with its result may.
template <class Read, class Check> bool accepted(const Read &read, const Check &check) {
  std::optional<decltype(read())> result;
  try {
    result = read();
  } catch (const Error &error) {
    if (error.kind() != ErrorKind::InvalidInput)
      throw;
    return false;
  }
  check(*result);
  return true;
}

// For the readers that take a path, which also decode UTF-16.
std::string saved(std::string_view name, std::string_view bytes) {
  static const TemporaryFolder folder;
  write_file(folder / name, bytes);
  return folder / name;
}

void check_spec(const Spec &spec) {
  const Json fields = spec_to_json(spec);
  require(spec_to_json(spec_from_json(parse_json(to_text(fields)))) == fields, "a saved spec reads back");
  const Spec shared = spec->of_kernels();
  require(stored_spec_from_json(changed_fields(shared)) == shared, "a record's spec reads back");
}

bool spec(std::string_view bytes) {
  return accepted([&] { return spec_from_json(parse_json(bytes)); },
                  [](const Spec &spec) {
                    check_spec(spec);
                    for (const Schedule &schedule : heuristic_schedules(spec))
                      require(parse_legal_schedule(spec, schedule.name()) == schedule, "the heuristic is legal");
                  });
}

bool config(std::string_view bytes) {
  return accepted([&] { return routers_of_config(parse_json(bytes)); },
                  [](const ModelRouters &model) {
                    for (const auto &[layers, spec] : model.routers) {
                      check_spec(spec);
                      require(std::ranges::is_sorted(layers) && layers.at(0) >= 0 && layers.back() < kMostLayers,
                              "layers are in order and in range");
                    }
                  });
}

bool expression(std::string_view bytes) {
  return accepted([&] { return expression_text(parse_expression(bytes)); },
                  [](const std::string &text) {
                    require(expression_text(parse_expression(text)) == text, "a printed expression reads back");
                  });
}

// One of each kind, and routers that read most of the optional tensors.
const std::vector<Spec> &small_specs() {
  static const std::vector<Spec> specs = {
      RouterSpec{.experts = 2, .top_k = 1},
      RouterSpec{.experts = 2, .top_k = 1, .select = Select::Table, .remap = Remap::Replicas, .count_load = true},
      RouterSpec{.experts = 64, .top_k = 4, .groups = 8, .groups_kept = 2, .hidden_size = 256, .sort = Sort::Ragged},
      GateSpec{.experts = 1, .hidden_size = 8},
      SortSpec{.experts = 2, .top_k = 1},
      ActivationSpec{.width = 1}};
  return specs;
}

// It avoids the refusals that quote the heuristic, which would take nearly all the time.
bool schedule(std::string_view bytes) {
  bool is_a_name = false;
  for (const Spec &spec : small_specs()) {
    const std::optional<Schedule> schedule = parse_schedule(spec, bytes);
    if (!schedule)
      continue;
    is_a_name = true;
    require(schedule->name() == bytes, "a schedule has one name");
    if (!objection(spec, *schedule))
      require(!launches_of(spec, *schedule, 1).empty(), "a legal schedule launches something");
  }
  return is_a_name;
}

void check_tensors(const Tensors &tensors) {
  require(parse_safetensors(to_safetensors(tensors), [](const std::string &) { return true; }) == tensors,
          "saved tensors read back");
  for (const Spec &spec : small_specs())
    accepted([&] { return check_inputs(spec, tensors), true; },
             [&](bool) { blank_outputs(spec->signature(), tensors); });
}

// A first line of JSON is given its length, which few mutations would keep right.
bool safetensors(std::string_view bytes) {
  std::string file;
  if (bytes.starts_with('{')) {
    const std::string_view header = take_line(bytes);
    const std::uint64_t size = header.size();
    file.append(reinterpret_cast<const char *>(&size), sizeof(size)).append(header);
  }
  file += bytes;
  return accepted([&] { return parse_safetensors(file, [](const std::string &name) { return name != "unused"; }); },
                  check_tensors);
}

void check_records(const std::vector<Record> &records) {
  const std::vector<Record> again = records_from_json(parse_json(to_text(records_to_json(records))));
  require(std::ranges::equal(records, again, {}, &Record::subject, &Record::subject), "saved records read back");
}

bool records(std::string_view bytes) {
  return accepted([&] { return records_from_json(parse_json(bytes)); }, check_records);
}

// Each ~ stands for the checksum of all that follows its line, which no mutation would get right.
std::string with_checksums(std::string bytes) {
  constexpr int kMostChecksums = 4;
  for (int count = 0; count < kMostChecksums; ++count)
    if (const std::size_t at = bytes.rfind("~\n"); at != std::string::npos)
      bytes.replace(at, 1, hash_hex(std::string_view(bytes).substr(at + 2)));
  return bytes;
}

bool exported(std::string_view bytes) {
  return accepted([&] { return decode_export(with_checksums(std::string(bytes))); },
                  [](const Export &contents) {
                    check_records(contents.records);
                    for (const Cubin &cubin : contents.cubins)
                      require(is_hash(cubin.key), "a key is safe as a file's name");
                    require(decode_export(encode_export(contents)).cubins.size() == contents.cubins.size(),
                            "an export reads back");
                  });
}

bool manifest(std::string_view bytes) {
  return accepted([&] { return read_manifest(saved("manifest", bytes)); },
                  [](const std::vector<ManifestEntry> &entries) {
                    for (const ManifestEntry &entry : entries)
                      check_spec(entry.spec);
                  });
}

// With no extension, the text says whether it is JSON or CSV.
bool distribution(std::string_view bytes) {
  constexpr int kExperts = 4;
  return accepted(
      [&] {
        const Source source = Source::read(saved("distribution", bytes), kExperts);
        std::vector<LayerDistribution> layers;
        for (const int number : source.numbers())
          layers.push_back(source.entry(number));
        return layers;
      },
      [](const std::vector<LayerDistribution> &layers) {
        require(!layers.empty(), "there is a layer");
        for (const auto &[mode, shares] : layers)
          require(shares.size() == kExperts && std::ranges::min(shares) >= 0 &&
                      std::abs(std::reduce(shares.begin(), shares.end()) - 1) < 1e-5,
                  "each expert has a share, and they add up to 1");
      });
}

} // namespace

const std::map<std::string, FuzzTarget> &fuzz_targets() {
  static const std::map<std::string, FuzzTarget> targets = {
      {"config", config},           {"distribution", distribution}, {"export", exported},
      {"expression", expression},   {"manifest", manifest},         {"records", records},
      {"safetensors", safetensors}, {"schedule", schedule},         {"spec", spec}};
  return targets;
}

} // namespace moegen::test
