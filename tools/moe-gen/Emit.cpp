#include <iomanip>

#include "Command.h"
#include "Compiler/Compiler.h"
#include "Compiler/CudaSource.h"
#include "Cuda/Nvrtc.h"
#include "Cuda/Toolkit.h"
#include "Options.h"
#include "SpecOptions.h"
#include "Support/Errors.h"
#include "Support/Files.h"

namespace moegen::tool {
namespace {

class Emit {
public:
  explicit Emit(CLI::App &app) : spec_(app) {
    app.add_option("--stage", stage_, "What to print (default cuda)")
        ->check(CLI::IsMember({"mlir", "cuda", "ptx", "cubin", "sass"}));
    add_arch_option(app, arch_);
    CLI::Option *rows = add_row_count(app, rows_, "Print the kernel that this many rows would launch");
    app.add_option("--schedule", schedule_, "Print the kernel of this schedule")->excludes(rows);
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
    const RouterSpec spec = spec_.spec();
    const cuda::GpuModel gpu = target_gpu(arch_);
    const Schedule schedule = schedule_for(spec, gpu, schedule_, rows_);
    const std::string name = name_.value_or(default_kernel_name(spec));
    if (stage_ == "mlir")
      return router_mlir(spec, name);
    const Kernel kernel = generate_router(spec, schedule, name);
    if (stage_ == "cuda")
      return cat("// This router's scale is ", std::setprecision(9), spec.scale,
                 spec.shared_experts > 0 ? cat(", and its shared_weight ", spec.shared_weight) : "",
                 ". Pass it at launch.\n", kernel.source, launcher_ ? host_launcher(kernel) : "");
    const cuda::Compiled compiled = cuda::compile(kernel.source, gpu.arch);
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
  add_command<Emit>(app, "emit", "Print a router's kernel at some stage of compiling; needs no GPU",
                    "moe-gen emit --model deepseek-v3 --stage cuda --rows 4096 --launcher -o route.cu");
}

} // namespace moegen::tool
