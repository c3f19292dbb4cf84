#include "Runtime/Emit.h"
#include "Command.h"
#include "Options.h"
#include "SpecOptions.h"
#include "Support/Errors.h"
#include "Support/Files.h"

namespace moegen::tool {
namespace {

class Emit {
public:
  explicit Emit(CLI::App &app) : spec_(app) {
    app.add_option("--stage", options_.stage, "What to print (default cuda)")
        ->check(CLI::IsMember({"mlir", "cuda", "ptx", "cubin", "sass"}));
    add_arch_option(app, options_.arch);
    add_row_count(app, options_.rows, "Print the kernels that this many rows would launch");
    app.add_option("--schedule", options_.schedule, "Print those of this schedule");
    app.add_option("--name", options_.name, "The kernel's name");
    app.add_flag("--launcher", options_.launcher, "With --stage cuda, add a host function that launches the kernel");
    app.add_option("-o,--output", output_, "Write to this file")->type_name("FILE");
  }

  void run() const {
    if (options_.launcher && options_.stage != "cuda")
      refuse("--launcher needs --stage cuda");
    const ReservedOutputs reserved = reserve_outputs({{"--output", output_}});
    const std::string text = emit(spec_.spec(), options_);
    if (output_)
      write_file(*output_, text);
    else
      print(text);
  }

private:
  SpecOptions spec_;
  EmitOptions options_;
  std::optional<std::string> output_;
};

} // namespace

void add_emit(CLI::App &app) {
  add_command<Emit>(app, "emit", "Print a spec's kernels at some stage of compiling; needs no GPU",
                    "moe-gen emit --model deepseek-v3 --stage cuda --rows 4096 --launcher -o route.cu");
}

} // namespace moegen::tool
