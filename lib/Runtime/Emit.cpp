#include "Runtime/Emit.h"

#include <algorithm>

#include "Compiler/Compiler.h"
#include "Compiler/CudaSource.h"
#include "Cuda/Context.h"
#include "Cuda/Nvrtc.h"
#include "Cuda/Toolkit.h"
#include "Runtime/Choice.h"
#include "Spec/Binding.h"
#include "Support/Errors.h"
#include "Support/Log.h"

namespace moegen {
namespace {

// They are launch arguments, so the source itself does not hold them.
std::string factors_of(const AnySpec &spec) {
  std::vector<std::string> factors;
  for (const Argument &argument : arguments_of(spec))
    if (argument.role == Role::Scalar && argument.dtype == DType::F32)
      factors.push_back(cat(argument.name, " = ", shortest(usual_arguments(spec).at<float>(argument.offset))));
  return factors.empty() ? "" : cat("// For this spec, pass ", join(factors, ", "), " at launch.\n");
}

} // namespace

std::string emit(const AnySpec &spec, const EmitOptions &options) {
  if (std::ranges::count(kStages, options.stage) == 0)
    refuse("stage must be one of ", join(kStages, ", "), ", not ", quote(options.stage));
  if (options.launcher && options.stage != "cuda")
    refuse("a launcher needs the stage cuda");
  const cuda::GpuModel gpu = target_gpu(options.arch);
  const std::vector<Launch> launches =
      launches_of(spec, schedule_for(spec, gpu, options.schedule, options.rows), options.rows);
  if (options.stage == "mlir")
    return program_mlir(spec, launches, options.name);
  const Program program = generate_program(launches, options.name);
  if (options.stage == "cuda") {
    std::string text = factors_of(spec) + program.source;
    for (std::size_t i = 0; i < launches.size() && options.launcher; ++i)
      text += host_launcher(launches[i], program.kernels[i]);
    return text;
  }
  const cuda::Compiled compiled = cuda::compile(program.source, gpu.arch);
  if (options.stage == "sass")
    return cuda::disassemble(compiled.cubin);
  return options.stage == "ptx" ? compiled.ptx : compiled.cubin;
}

cuda::GpuModel target_gpu(const std::optional<std::string> &arch) {
  if (arch)
    return {.name = {}, .arch = cuda::Arch::parse(*arch)};
  try {
    return cuda::model_of(0);
  } catch (const Error &) {
    return {.name = {}, .arch = {9, 0}};
  }
}

Schedule schedule_for(const AnySpec &spec, const cuda::GpuModel &gpu, const std::optional<std::string> &name,
                      std::int64_t rows) {
  check_rows(spec, rows);
  if (name)
    return parse_legal_schedule(spec, *name);
  const Choice choice = Chooser(spec).choices(gpu)[bucket_of(rows)];
  log_line(rows, " rows: ", choice.schedule.name(), " (", choice.reason, ')');
  return choice.schedule;
}

} // namespace moegen
