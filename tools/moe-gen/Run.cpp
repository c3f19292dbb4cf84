#include "Command.h"
#include "Options.h"
#include "Reference/ReferenceRow.h"
#include "SpecOptions.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Tensor/RouterTensors.h"
#include "Tensor/Safetensors.h"
#include "Tuning/DeviceCall.h"

namespace moegen::tool {
namespace {

class Run {
public:
  explicit Run(CLI::App &app) : spec_(app) {
    app.add_option("--input", input_, "A safetensors file with the tensors that `explain` lists")
        ->type_name("FILE")
        ->required();
    app.add_option("--output", output_, "The safetensors file to write")->type_name("FILE")->required();
    app.add_option("--device", device_, "Where to run; cpu is the float64 reference (default gpu)")
        ->check(CLI::IsMember({"gpu", "emulator", "cpu"}));
    app.add_option("--schedule", schedule_, "Use this schedule");
  }

  void run() const {
    const RouterSpec spec = spec_.spec();
    if (std::error_code missing; std::filesystem::equivalent(input_, output_, missing))
      refuse("--output is the same file as --input, which would be lost");
    write_file(output_, to_safetensors(route(spec, read_inputs(spec))));
  }

private:
  [[nodiscard]] Tensors read_inputs(const RouterSpec &spec) const {
    const std::vector<Argument> arguments = arguments_of(spec);
    std::vector<std::string> unused;
    Tensors inputs = read_safetensors(input_, [&](const std::string &name) {
      const auto argument = std::ranges::find(arguments, name, &Argument::name);
      const bool wanted = argument != arguments.end() && is_given_as_tensor(*argument);
      if (!wanted && unused.size() < 10)
        unused.push_back(quote(name));
      return wanted;
    });
    if (!unused.empty())
      note(cat("this spec does not read ", join(unused, ", "), " from ", input_));
    blaming(input_, [&] { check_inputs(spec, inputs); });
    return inputs;
  }

  [[nodiscard]] Tensors route(const RouterSpec &spec, const Tensors &inputs) const {
    const Schedule schedule = schedule_for(spec, target_gpu(), schedule_, rows_of(inputs));
    if (device_ == "cpu")
      return route_in_float64(spec, inputs);
    const std::unique_ptr<Device> device = open_device(device_);
    return run_router(RouterPlan(spec, *device, schedule), *device, inputs);
  }

  SpecOptions spec_;
  std::string input_;
  std::string output_;
  std::string device_ = "gpu";
  std::optional<std::string> schedule_;
};

} // namespace

void add_run(CLI::App &app) {
  add_command<Run>(app, "run", "Route the tensors of a safetensors file",
                   "moe-gen run --model mixtral --input logits.safetensors --output routes.safetensors");
}

} // namespace moegen::tool
