#include "Api/CFace.h"
#include "Kinds/Registry.h"
#include "Kinds/Router/Spec.h"
#include "moegen/moegen.h"

namespace moegen {
namespace {

thread_local std::array<char, 2048> last_error;

TuneOptions from_c(const moegen_tune_options &given) {
  TuneOptions options;
  if (given.rows != nullptr)
    options.rows.assign(given.rows, given.rows + given.row_count);
  if (given.budget_seconds != 0)
    options.budget_seconds = given.budget_seconds;
  if (given.progress != nullptr)
    options.progress = [given](const std::string &message) { given.progress(message.c_str(), given.progress_context); };
  return options;
}

} // namespace

moegen_status report_failure(ErrorKind kind, const char *message) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return static_cast<moegen_status>(kind);
}

} // namespace moegen

using namespace moegen;

const char *moegen_version() { return MOEGEN_VERSION; }

const char *moegen_last_error() { return last_error.data(); }

moegen_status moegen_spec_from_json(const char *json, moegen_spec **spec) {
  return create(spec, "spec", [&] { return spec_from_json(parse_json(required(json, "json"))); });
}

moegen_status moegen_spec_from_config(const char *path, moegen_spec **spec) {
  return create(spec, "spec", [&] { return RouterSpec::from_config(required(path, "path")); });
}

moegen_status moegen_spec_from_config_layer(const char *path, int layer, moegen_spec **spec) {
  return create(spec, "spec", [&] { return RouterSpec::from_config(required(path, "path"), layer); });
}

moegen_status moegen_spec_from_config_with(const char *path, const int *layer, const char *like, const char *fields,
                                           moegen_spec **spec) {
  return create(spec, "spec", [&] {
    return RouterSpec::from_config(required(path, "path"), layer == nullptr ? std::nullopt : std::optional(*layer),
                                   {like == nullptr ? "" : like, fields == nullptr ? "" : fields});
  });
}

moegen_status moegen_spec_from_model(const char *name, moegen_spec **spec) {
  return create(spec, "spec", [&] { return RouterSpec::from_model(required(name, "name")); });
}

moegen_status moegen_spec_from_model_layer(const char *name, int layer, moegen_spec **spec) {
  return create(spec, "spec", [&] { return RouterSpec::from_model(required(name, "name"), layer); });
}

moegen_status moegen_spec_update(moegen_spec *spec, const char *json) {
  return guarded([&] {
    const Spec updated = required(spec, "spec")->spec->with(parse_json(required(json, "json")));
    updated->validate();
    *spec = {updated};
  });
}

const char *moegen_spec_json(const moegen_spec *spec) { return spec == nullptr ? nullptr : spec->json.c_str(); }

const char *moegen_spec_resolved_json(const moegen_spec *spec) {
  return spec == nullptr ? nullptr : spec->resolved_json.c_str();
}

void moegen_spec_destroy(moegen_spec *spec) { delete spec; }

moegen_status moegen_tune(const moegen_spec *spec, int device, const moegen_tune_options *options) {
  return guarded([&] {
    const TuneOptions chosen = options == nullptr ? TuneOptions() : from_c(read_struct(options, "options"));
    tune_face(required(spec, "spec")->spec, device, chosen);
  });
}
