#include <cstring>

#include "Check/ArgumentTensors.h"
#include "Command.h"
#include "Distributions/SamplingState.h"
#include "Kernel/Scheduling.h"
#include "LoadReport.h"
#include "Options.h"
#include "SpecOptions.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Tensor/Safetensors.h"
#include "Tuning/DeviceCall.h"

namespace moegen::tool {
namespace {

class Run {
public:
  explicit Run(CLI::App &app) : spec_(app) {
    CLI::Option *input = app.add_option("--input", input_, "A safetensors file with the tensors that `explain` lists")
                             ->type_name("FILE");
    add_row_count(app, rows_, "Without --input, make up this many rows")->excludes(input);
    app.add_option("-o,--output", output_, "The safetensors file to write")->type_name("FILE");
    app.add_option("--device", device_, "Where to run; cpu is the float64 reference (default gpu)")
        ->check(CLI::IsMember({"gpu", "emulator", "cpu"}));
    app.add_option("--schedule", schedule_, "Use this schedule");

    const std::string group = "Distributions and load";
    CLI::Option *distribution =
        app.add_option("--distribution", distribution_,
                       "Draw the experts: uniform, balanced, zipf:S, hot:N:SHARE, real, or a JSON or CSV file")
            ->group(group);
    add_number(app, "--distribution-layer", layer_, "Which of the file's distributions, from 0 (default: --layer)")
        ->group(group)
        ->needs(distribution);
    add_seed(app, seed_, "For the draws, and for made-up rows")->group(group);
    app.add_flag("--load", load_, "Print the load on each expert")->group(group);
    add_number(app, "--ep", ranks_, "Print it for this many expert-parallel ranks too")->group(group);
    add_json_flag(app, json_);
  }

  void run() const {
    const ReservedOutputs reserved = reserve_outputs({{"--output", output_}});
    const LayerSpec chosen = spec_.chosen();
    const Spec spec = drawing_if_asked(chosen.spec);
    const bool reports = load_ || ranks_ || json_;
    if (spec.as<RouterSpec>() == nullptr && (reports || !input_ || !output_))
      refuse("kernel: ", spec->kind().name, " needs --input and --output, and has no load to print");
    if (!reports && (!input_ || !output_))
      refuse(input_ ? "--output" : "--input", " is required, unless --load prints the result");
    if (seed_ && input_ && !distribution_)
      refuse("--seed with --input needs --distribution; otherwise the seed is the file's own");

    const Tensors inputs = gather_inputs(spec, chosen.layers);
    const Tensors outputs = route(spec, inputs);
    if (reports) {
      const LoadReport report(*spec.as<RouterSpec>(), inputs, outputs, ranks_);
      print(json_ ? to_text(report.json()) : report.text());
    }
    if (output_)
      write_file(*output_, to_safetensors(outputs));
  }

private:
  [[nodiscard]] Spec drawing_if_asked(const Spec &spec) const {
    if (!distribution_)
      return spec;
    const auto *router = spec.as<RouterSpec>();
    if (router == nullptr || router->select == Select::Table || router->select == Select::Given)
      refuse("--distribution needs select: top_k or sample; add --select sample to draw in this router's place");
    return spec->with({{"select", "sample"}});
  }

  [[nodiscard]] Tensors gather_inputs(const Spec &spec, const std::vector<int> &routed_layers) const {
    Tensors inputs = input_ ? read_inputs(spec, *input_) : made_up_inputs(*spec.as<RouterSpec>());
    if (distribution_)
      add_distribution(*spec.as<RouterSpec>(), *distribution_, routed_layers, inputs);
    blaming(input_.value_or("--rows"), [&] { check_inputs(spec_that_reads(spec, inputs), inputs); });
    if (const auto *router = spec.as<RouterSpec>())
      warn_of_bad_distribution(*router, inputs);
    return inputs;
  }

  [[nodiscard]] Tensors made_up_inputs(const RouterSpec &spec) const {
    if (spec.remap != Remap::None || spec.select == Select::Table || spec.select == Select::Given)
      refuse("--input is required: the load depends on this router's maps or ids, which cannot be made up");
    if (spec.select == Select::Sample && !distribution_)
      refuse("select: sample needs --distribution, or --input with the tensor 'distribution'");
    return sample_inputs(spec, rows_, Sample::Ordinary, seed_.value_or(0));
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

  void add_distribution(const RouterSpec &spec, const std::string &source, const std::vector<int> &routed_layers,
                        Tensors &inputs) const {
    const std::vector<LayerDistribution> layers = read_distributions(source, spec.experts);
    const auto count = std::ssize(layers);
    const std::optional<int> named = layer_ ? layer_ : spec_.layer();
    const int layer = named.value_or(0);
    if (count > 1 && named && !layer_ && count <= routed_layers.back())
      refuse(source, " holds ", count, " distributions, and the model has more layers; give one for each layer, dense ",
             "ones too, or pick one by its position with --distribution-layer");
    if (count > 1 && (!named || layer >= count))
      refuse(source, " holds ", count, " distributions; pick one with --distribution-layer, from 0 to ", count - 1);
    if (layer < 0)
      refuse("--distribution-layer must not be negative");
    const auto &[mode, probabilities] = layers[count > 1 ? layer : 0];
    inputs["distribution"] = Tensor::of(DType::F32, {spec.experts}, {probabilities.begin(), probabilities.end()});
    inputs["sample_mode"] = Tensor::of(DType::I32, {1}, {static_cast<double>(mode)});
    if (seed_ || !input_ || !inputs.contains("seed")) {
      const std::int64_t seed = layer_seed(seed_.value_or(0), layer);
      std::memcpy((inputs["seed"] = Tensor::zeros(DType::I64, {2})).bytes.data(), &seed, sizeof(seed));
    }
  }

  [[nodiscard]] Tensors route(const Spec &whole, const Tensors &inputs) const {
    const Spec spec = spec_that_reads(whole, inputs);
    const std::int64_t rows = rows_of(spec->signature(), inputs);
    const Schedule schedule =
        parts_for(spec, schedule_for(schedule_ ? whole : spec, device_ == "gpu" ? target_gpu() : target_gpu("sm_90"),
                                     schedule_, schedule_ ? 1 : rows));
    if (device_ == "cpu")
      return spec->reference(inputs);
    const std::unique_ptr<Device> device = open_device(device_);
    return run_plan(Plan(spec, *device, schedule, {rows}), *device, inputs);
  }

  SpecOptions spec_;
  std::optional<std::string> input_;
  std::int64_t rows_ = 4096;
  std::optional<std::string> output_;
  std::string device_ = "gpu";
  std::optional<std::string> schedule_;
  std::optional<std::string> distribution_;
  std::optional<int> layer_;
  std::optional<std::uint64_t> seed_;
  bool load_ = false;
  std::optional<int> ranks_;
  bool json_ = false;
};

} // namespace

void add_run(CLI::App &app) {
  add_command<Run>(app, "run", "Run on the tensors of a safetensors file, or show the load that a distribution gives",
                   "moe-gen run --model mixtral --input logits.safetensors --output routes.safetensors\n"
                   "  moe-gen run --model deepseek-v3 --distribution zipf:1 --load --ep 8");
}

} // namespace moegen::tool
