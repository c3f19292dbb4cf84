#include "Check/ArgumentTensors.h"
#include "Command.h"
#include "Distributions/Deck.h"
#include "Distributions/NamedSources.h"
#include "ForcedLayers.h"
#include "Kernel/Scheduling.h"
#include "LoadReport.h"
#include "Options.h"
#include "SpecOptions.h"
#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Support/Files.h"
#include "Support/Parallel.h"
#include "Tensor/Safetensors.h"
#include "Tuning/DeviceCall.h"

namespace moegen::tool {
namespace {

constexpr std::int64_t kMostUsualLogits = 1 << 24;

class Run {
public:
  explicit Run(CLI::App &app) : spec_(app) {
    CLI::Option *input = app.add_option("--input", input_, "A safetensors file with the tensors that `explain` lists")
                             ->type_name("FILE");
    rows_option_ =
        add_row_count(app, rows_,
                      "Without --input, make up this many rows; with --distribution, a whole deck unless given")
            ->excludes(input);
    app.add_option("-o,--output", output_, "The safetensors file to write")->type_name("FILE");
    app.add_option("--device", device_, "Where to run; cpu is the float64 reference (default gpu)")
        ->check(CLI::IsMember({"gpu", "emulator", "cpu"}));
    app.add_option("--schedule", schedule_, "Use this schedule");

    const std::string group = "Distributions and load";
    CLI::Option *distribution =
        app.add_option("--distribution", distribution_, cat("Force a load: a JSON or CSV file, or ", kNamedForms))
            ->group(group);
    add_number(app, "--distribution-layer", layer_,
               "Which of the file's distributions, from 0 (default: that of --layer, or each in turn)")
        ->group(group)
        ->needs(distribution);
    add_seed(app, seed_, "For the draws, and for made-up rows")->group(group);
    app.add_flag("--load", load_, "Print the load on each expert")->group(group);
    add_number(app, "--ep", ranks_, "Print it for this many expert-parallel ranks too")->group(group);
    app.add_option("--report", report_, "Write a page that pictures the load")->type_name("FILE")->group(group);
    add_json_flag(app, json_);
  }

  void run() const {
    const ReservedOutputs reserved = reserve_outputs({{"--output", output_}, {"--report", report_}});
    const LayerSpec chosen = spec_.chosen();
    const Spec spec = forced_if_asked(chosen.spec);
    const auto *router = spec.as<RouterSpec>();
    if (router == nullptr && (reports() || !input_ || !output_))
      refuse("kernel: ", spec->kind().name, " needs --input and --output, and has no load to print");
    if (!reports() && (!input_ || !output_))
      refuse(input_ ? "--output" : "--input", " is required, unless --load prints the result");
    if (seed_ && input_ && !distribution_)
      refuse("--seed with --input needs --distribution; otherwise the seed is the file's own");

    std::vector<ForcedLayer> layers;
    if (distribution_)
      layers =
          forced_layers(Source::read(*distribution_, router->experts), chosen.routed_layers, spec_.layer(), layer_);
    if (output_ && layers.size() > 1)
      refuse(distribution_.value_or(""), " holds ", layers.size(),
             " distributions; pick one for --output, with --layer or ", "--distribution-layer");
    Tensors inputs = input_ ? read_inputs(spec, *input_) : made_up_inputs(*router);
    if (distribution_) // the shapes that are checked are those of every layer
      add_deck(*router, {{}, even_distribution(SampleMode::TopK, router->experts)}, 0, inputs);
    blaming(input_.value_or("--rows"), [&] { check_inputs(spec_that_reads(spec, inputs), inputs); });
    if (router != nullptr)
      warn_of_bad_distribution(*router, inputs);
    route_and_report(spec, inputs, layers);
  }

private:
  [[nodiscard]] bool prints() const { return load_ || json_ || (ranks_ && !report_); }
  [[nodiscard]] bool reports() const { return prints() || report_; }

  [[nodiscard]] Spec forced_if_asked(const Spec &spec) const {
    if (!distribution_)
      return spec;
    const auto *router = spec.as<RouterSpec>();
    if (router == nullptr)
      refuse("--distribution needs a router, and not kernel: ", spec->kind().name);
    return spec->with(
        {{"deck", true}, {"select", name_of(router->select == Select::Sample ? Select::TopK : router->select)}});
  }

  void route_and_report(const Spec &spec, const Tensors &inputs, const std::vector<ForcedLayer> &layers) const {
    const auto route = runner(spec, inputs);
    std::vector<LayerLoad> loads(std::max<std::size_t>(layers.size(), 1));
    std::vector<std::optional<std::string>> shortfalls(layers.size());
    Tensors outputs;
    const auto route_layer = [&](std::size_t index) {
      Tensors dealt = layers.empty() ? Tensors() : inputs;
      if (!layers.empty())
        shortfalls[index] = add_deck(*spec.as<RouterSpec>(), layers[index], seed_.value_or(0), dealt);
      Tensors routed = route(layers.empty() ? inputs : dealt);
      if (reports())
        loads[index] = load_of(*spec.as<RouterSpec>(), inputs, routed, ranks_);
      if (output_)
        outputs = std::move(routed);
    };
    if (device_ == "cpu")
      parallel_for(loads.size(), route_layer);
    else
      for (std::size_t index = 0; index < loads.size(); ++index)
        route_layer(index);
    if (reports() || distribution_)
      report(*spec.as<RouterSpec>(), rows_of(spec_that_reads(spec, inputs)->signature(), inputs), layers, shortfalls,
             loads);
    if (output_)
      write_file(*output_, to_safetensors(outputs));
  }

  void report(const RouterSpec &spec, std::int64_t rows, const std::vector<ForcedLayer> &layers,
              const std::vector<std::optional<std::string>> &of_layers, std::vector<LayerLoad> &loads) const {
    Shortfalls shortfalls;
    for (std::size_t index = 0; index < layers.size(); ++index) {
      const auto &[number, distribution] = layers[index];
      loads[index].layer = number;
      if (distribution.mode != SampleMode::TopK && spec.remap == Remap::None)
        loads[index].asked.assign(distribution.probabilities.begin(), distribution.probabilities.end());
      if (const std::optional<std::string> &shortfall = of_layers[index])
        shortfalls[number.value_or(0)] = *shortfall;
    }
    std::vector<std::string> notes = {
        cat("A batch of ", counted(rows, "row"), rows == 1 ? ", with " : ", each with ", spec.top_k, " of ",
            counted(spec.experts, "expert"),
            drops_groups(spec) ? cat(" from ", groups_kept(spec), " of ", spec.groups, " groups.") : ".")};
    if (!shortfalls.empty()) {
      note("warning: " + summary_of(shortfalls));
      notes.push_back(cat("Note that ", summary_of(shortfalls), '.'));
    }
    if (prints())
      print(json_ ? to_text(load_json(loads)) : load_text(loads));
    if (report_)
      write_file(*report_,
                 load_page(std::filesystem::path(distribution_.value_or(input_.value_or("made-up logits"))).filename(),
                           notes, loads));
  }

  [[nodiscard]] Tensors made_up_inputs(const RouterSpec &spec) const {
    if (spec.remap != Remap::None || spec.select == Select::Table || spec.select == Select::Given)
      refuse("--input is required: the load depends on this router's maps or ids, which cannot be made up");
    if ((spec.select == Select::Sample || spec.deck) && !distribution_)
      refuse(spec.deck ? "deck" : "select: sample", " needs --distribution, or --input with the tensor '",
             spec.deck ? "deck'" : "distribution'");
    // A whole deck gives the load of a long run exactly.
    const bool deals_all =
        distribution_ && rows_option_->empty() && std::int64_t{deck_rows(spec)} * spec.experts <= kMostUsualLogits;
    return sample_inputs(spec, deals_all ? deck_rows(spec) : rows_, Sample::Ordinary, seed_.value_or(0));
  }

  static Tensors read_inputs(const Spec &spec, const std::string &path) {
    ReservedOutputs::check_input(path);
    std::vector<Argument> arguments = spec->signature().listed();
    if (const std::optional<Shortcut> shortcut = spec->shortcut())
      arguments.push_back(shortcut->spec->signature().lead());
    std::vector<std::string> unused;
    Tensors inputs = read_safetensors(path, [&](const std::string &name) {
      const auto argument = std::ranges::find(arguments, name, &Argument::name);
      const bool wanted = argument != arguments.end() && argument->is_given_as_tensor();
      if (!wanted && unused.size() < 10)
        unused.push_back(quote(name));
      return wanted;
    });
    if (!unused.empty())
      note(cat("this spec does not read ", join(unused, ", "), " from ", path));
    return inputs;
  }

  // The kernel takes any bits, but a file's values can be checked first.
  static void warn_of_bad_distribution(const RouterSpec &spec, const Tensors &inputs) {
    if (spec.select != Select::Sample)
      return;
    std::vector<double> weights(spec.experts);
    for (int e = 0; e < spec.experts; ++e)
      weights[e] = inputs.at("distribution").number(e);
    try {
      normalized(weights, spec.experts);
    } catch (const Error &error) {
      note(cat("warning: tensor 'distribution': ", error.what()));
    }
  }

  // It takes inputs of the same shapes as these.
  [[nodiscard]] std::function<Tensors(const Tensors &)> runner(const Spec &whole, const Tensors &inputs) const {
    const Spec spec = spec_that_reads(whole, inputs);
    const std::int64_t rows = rows_of(spec->signature(), inputs);
    const Schedule schedule =
        parts_for(spec, schedule_for(schedule_ ? whole : spec, device_ == "gpu" ? target_gpu() : target_gpu("sm_90"),
                                     schedule_, schedule_ ? 1 : rows));
    if (device_ == "cpu")
      return [spec](const Tensors &given) { return spec->reference(given); };
    const std::shared_ptr<Device> device = open_device(device_);
    return [device, plan = Plan(spec, *device, schedule, {rows})](const Tensors &given) {
      return run_plan(plan, *device, given);
    };
  }

  SpecOptions spec_;
  std::optional<std::string> input_;
  std::int64_t rows_ = 4096;
  const CLI::Option *rows_option_ = nullptr;
  std::optional<std::string> output_;
  std::string device_ = "gpu";
  std::optional<std::string> schedule_;
  std::optional<std::string> distribution_;
  std::optional<int> layer_;
  std::optional<std::uint64_t> seed_;
  bool load_ = false;
  std::optional<int> ranks_;
  std::optional<std::string> report_;
  bool json_ = false;
};

} // namespace

void add_run(CLI::App &app) {
  add_command<Run>(app, "run", "Run on the tensors of a safetensors file, or show the load that a distribution gives",
                   "moe-gen run --model mixtral --input logits.safetensors --output routes.safetensors\n"
                   "  moe-gen run --model deepseek-v3 --distribution zipf:1 --load --ep 8");
}

} // namespace moegen::tool
