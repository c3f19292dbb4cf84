#include "SpecOptions.h"

#include "Command.h"
#include "Kinds/Registry.h"
#include "Support/Errors.h"
#include "Support/Files.h"

namespace moegen::tool {

SpecOptions::SpecOptions(CLI::App &app) {
  const std::string sources = "The spec";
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
  app.add_option("--like", like_, "Read that config by the rules of this model_type")
      ->type_name("TYPE")
      ->group(sources)
      ->needs(config);
  app.add_option("--layer", layer_, "The layer of that model, from 0 (default: its main top-k router)")
      ->type_name("N")
      ->group(sources);

  std::vector<std::string> names;
  for (const Kind *kind : kinds())
    names.push_back(cat(kind->name, kind->is_default ? " (default)" : ""));
  app.add_option_function<std::string>(
         "--kernel", [this](const std::string &kind) { overrides_["kernel"] = kind; }, "One of " + join(names, ", "))
      ->group(sources);

  const std::string fields = "Its fields, which override (a switch also takes --no-NAME)";
  for (const Field &field : every_field()) {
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
      // With excludes(), --help would name a flag that it hides.
      const auto clear = [this, name, flag, option] {
        if (option->count() > 0)
          refuse("--no-", flag, " excludes --", flag);
        overrides_[name] = false;
      };
      app.add_flag_callback("--no-" + flag, clear)->group("");
    }
  }
}

std::vector<LayerSpec> SpecOptions::of_model() const {
  const ModelRouters model =
      config_file_ ? routers_of_config_file(*config_file_, like_) : routers_of_model(model_.value());
  blaming(config_file_.value_or(""), [&] { model.check_settled(overrides_); });
  const std::vector<LayerRouter> routers = layer_ ? std::vector{model.of_layer(layer())} : model.routers;
  for (const std::string &message : model.notes)
    note(message);
  std::vector<LayerSpec> specs;
  specs.reserve(routers.size());
  for (const auto &[layers, spec] : routers)
    specs.push_back(
        {layers, overrides_.contains("vl_bias") ? model.for_image_rows(spec) : spec, model.routed_layers()});
  return specs;
}

std::optional<int> SpecOptions::layer() const {
  return layer_ ? std::optional(as_int(*layer_, "--layer")) : std::nullopt;
}

std::vector<LayerSpec> SpecOptions::source() const {
  if (config_file_ || model_)
    return of_model();
  if (layer_)
    refuse("--layer needs --config or --model");
  if (mlir_file_)
    return {{{}, spec_of_mlir(read_text_file(*mlir_file_), *mlir_file_)}};
  if (spec_file_) {
    const Json fields = read_json_file(*spec_file_);
    return blaming(*spec_file_,
                   [&] { return std::vector<LayerSpec>{{{}, kind_named_in(fields).blank->with(fields)}}; });
  }
  if (overrides_.empty())
    refuse("say which router: --model NAME, --config FILE, --spec FILE, or flags such as --experts and --top-k");
  return {{{}, kind_named_in(overrides_).blank}};
}

std::vector<LayerSpec> SpecOptions::specs() const { return overridden(/*main_only=*/false); }

// The flags need not suit the model's other routers, such as its hash layers.
LayerSpec SpecOptions::chosen() const { return overridden(/*main_only=*/true).front(); }

std::vector<LayerSpec> SpecOptions::overridden(bool main_only) const {
  std::vector<LayerSpec> specs = source();
  if (main_only)
    specs.erase(specs.begin() + 1, specs.end());
  for (LayerSpec &one : specs) {
    one.spec = one.spec->as_kind(kind_named_in(overrides_)).value_or(one.spec)->with(overrides_);
    if (spec_file_ && overrides_.empty())
      blaming(*spec_file_, [&] { check_complete(one.spec); });
    else if (&one != &specs.front() && !one.layers.empty())
      blaming(cat("layer ", one.layers.front(), " (--layer picks one router)"), [&] { check_complete(one.spec); });
    else
      check_complete(one.spec);
  }
  return specs;
}

} // namespace moegen::tool
