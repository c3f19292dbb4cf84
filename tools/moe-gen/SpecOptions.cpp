#include "SpecOptions.h"

#include "Command.h"
#include "Compiler/Compiler.h"
#include "Spec/SpecJson.h"
#include "Support/Errors.h"
#include "Support/Files.h"

namespace moegen::tool {

SpecOptions::SpecOptions(CLI::App &app) {
  const std::string sources = "The router";
  CLI::Option *spec = app.add_option("--spec", spec_file_, "A spec, as JSON")->type_name("FILE")->group(sources);
  CLI::Option *config = app.add_option("--config", config_file_, "A model's config.json, or its folder")
                            ->type_name("PATH")
                            ->group(sources);
  CLI::Option *mlir =
      app.add_option("--mlir", mlir_file_, "A router in the moe dialect, as `emit --stage mlir` prints it")
          ->type_name("FILE")
          ->group(sources)
          ->excludes(spec, config);
  app.add_option("--model", model_, "A model that `moe-gen models` lists")
      ->type_name("NAME")
      ->group(sources)
      ->excludes(spec, config, mlir);
  spec->excludes(config);
  app.add_option("--layer", layer_, "The layer of that model, from 0 (default: its main top-k router)")
      ->type_name("N")
      ->group(sources);

  const std::string fields = "Its fields, which override (a switch also takes --no-NAME)";
  for (const SpecField &field : spec_fields()) {
    const std::string name(field.name);
    const std::string flag = replace_all(name, "_", "-");
    const auto set = [this, name, is_switch = field.is_switch](const CLI::results_t &words) {
      overrides_[name] = is_switch && (words.empty() || words.back().empty()) ? "true" : words.back();
      return true;
    };
    CLI::Option *option = app.add_option("--" + flag, set, std::string(field.help))
                              ->group(fields)
                              ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    if (field.is_switch) {
      option->expected(0, 1);
      app.add_flag_callback("--no-" + flag, [this, name] { overrides_[name] = false; })->group("")->excludes(option);
    }
  }
}

ModelRouters SpecOptions::source() const {
  if (config_file_)
    return routers_of_config_file(*config_file_);
  if (model_)
    return routers_of_model(*model_);
  RouterSpec spec;
  if (mlir_file_) {
    spec = spec_of_mlir(read_text_file(*mlir_file_), *mlir_file_);
  } else if (spec_file_) {
    const Json fields = read_json_file(*spec_file_);
    blaming(*spec_file_, [&] { apply_fields(spec, fields); });
  } else if (overrides_.empty()) {
    refuse("say which router: --model NAME, --config FILE, --spec FILE, or flags such as --experts and --top-k");
  }
  return {.routers = {{{}, spec}}};
}

std::vector<LayerRouter> SpecOptions::routers() const { return overridden(/*main_only=*/false); }

// The flags need not suit the model's other routers, such as its hash layers.
RouterSpec SpecOptions::spec() const { return overridden(/*main_only=*/true).front().spec; }

std::vector<LayerRouter> SpecOptions::overridden(bool main_only) const {
  if (layer_ && !config_file_ && !model_)
    refuse("--layer needs --config or --model");
  ModelRouters model = source();
  const Bias main_bias = model.routers.front().spec.bias;
  if (layer_)
    model.routers = {model.of_layer(as_int(*layer_, "--layer"))};
  if (main_only)
    model.routers.resize(1);
  for (LayerRouter &router : model.routers) {
    // A hash layer has no bias, until it has image rows: they choose as the other layers do.
    if (router.spec.select == Select::Table && overrides_.contains("vl_bias"))
      router.spec.bias = main_bias;
    apply_fields(router.spec, overrides_);
    if (spec_file_ && overrides_.empty())
      blaming(*spec_file_, [&] { check_complete(router.spec); });
    else if (&router != &model.routers.front() && !router.layers.empty())
      blaming(cat("layer ", router.layers.front(), " (--layer picks one router)"),
              [&] { check_complete(router.spec); });
    else
      check_complete(router.spec);
  }
  for (const std::string &message : model.notes)
    note(message);
  return model.routers;
}

} // namespace moegen::tool
