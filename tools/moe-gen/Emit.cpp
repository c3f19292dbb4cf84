#include "Command.h"
#include "Compiler/Compiler.h"
#include "Compiler/CudaSource.h"
#include "Cuda/Nvrtc.h"
#include "Cuda/Toolkit.h"
#include "Options.h"
#include "Spec/Binding.h"
#include "SpecOptions.h"
#include "Support/Errors.h"
#include "Support/Files.h"

namespace moegen::tool {
namespace {

// They are launch arguments, so the source itself does not hold them.
std::string factors_of(const AnySpec &spec) {
  std::vector<std::string> factors;
  for (const Argument &argument : arguments_of(spec))
    if (argument.role == Role::Scalar && argument.dtype == DType::F32)
      factors.push_back(cat(argument.name, " = ", shortest(usual_arguments(spec).at<float>(argument.offset))));
  return factors.empty() ? "" : cat("// For this spec, pass ", join(factors, ", "), " at launch.\n");
}

class Emit {
public:
  explicit Emit(CLI::App &app) : spec_(app) {
    app.add_option("--stage", stage_, "What to print (default cuda)")
        ->check(CLI::IsMember({"mlir", "cuda", "ptx", "cubin", "sass"}));
    add_arch_option(app, arch_);
    add_row_count(app, rows_, "Print the kernels that this many rows would launch");
    app.add_option("--schedule", schedule_, "Print those of this schedule");
    app.add_option("--name", name_, "The kernel's name");
    app.add_flag("--launcher", launcher_, "With --stage cuda, add a host function that launches the kernel");
    app.add_option("-o,--output", output_, "Write to this file")->type_name("FILE");
  }

  void run() const {
    if (launcher_ && stage_ != "cuda")
      refuse("--launcher needs --stage cuda");
    const std::string text = generate();
    if (output_)
      write_file(*output_, text);
    else
      print(text);
  }

private:
  [[nodiscard]] std::string generate() const {
    const AnySpec spec = spec_.spec();
    const cuda::GpuModel gpu = target_gpu(arch_);
    const std::vector<Launch> launches = launches_of(spec, schedule_for(spec, gpu, schedule_, rows_), rows_);
    if (stage_ == "mlir")
      return program_mlir(spec, launches, name_);
    const Program program = generate_program(launches, name_);
    if (stage_ == "cuda") {
      std::string text = factors_of(spec) + program.source;
      for (std::size_t i = 0; i < launches.size() && launcher_; ++i)
        text += host_launcher(launches[i], program.kernels[i]);
      return text;
    }
    const cuda::Compiled compiled = cuda::compile(program.source, gpu.arch);
    if (stage_ == "sass")
      return cuda::disassemble(compiled.cubin);
    return stage_ == "ptx" ? compiled.ptx : compiled.cubin;
  }

  SpecOptions spec_;
  std::string stage_ = "cuda";
  std::optional<std::string> arch_;
  std::int64_t rows_ = 1;
  std::optional<std::string> schedule_;
  std::optional<std::string> name_;
  std::optional<std::string> output_;
  bool launcher_ = false;
};

} // namespace

void add_emit(CLI::App &app) {
  add_command<Emit>(app, "emit", "Print a spec's kernels at some stage of compiling; needs no GPU",
                    "moe-gen emit --model deepseek-v3 --stage cuda --rows 4096 --launcher -o route.cu");
}

} // namespace moegen::tool
