#include "Support/Process.h"

#include <unistd.h>

#include <llvm/Support/Program.h>

#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Files.h"

namespace fs = std::filesystem;

namespace moegen {
namespace {

std::vector<llvm::StringRef> views(const std::vector<std::string> &words) { return {words.begin(), words.end()}; }

} // namespace

ProcessResult run_process(const std::vector<std::string> &command) {
  constexpr std::size_t kMostOutput = std::size_t{256} << 20;
  const TemporaryFolder folder;
  const std::string output = folder / "output";
  const std::string errors = folder / "errors";

  // A compiler puts TMPDIR on its linker's command line, where a relative one could read as a flag.
  std::vector<std::string> variables = {"TMPDIR=" + folder.path().string()};
  for (char *const *variable = environ; variable != nullptr && *variable != nullptr; ++variable)
    if (!std::string_view(*variable).starts_with("TMPDIR="))
      variables.emplace_back(*variable);

  const llvm::ErrorOr<std::string> program = llvm::sys::findProgramByName(command.front());
  if (!program)
    fail(ErrorKind::Unavailable, "cannot run ", command.front(), ": ", program.getError().message());
  // A limit on the time would install a handler for SIGALRM in the host's process.
  std::string why;
  const int status =
      llvm::sys::ExecuteAndWait(*program, views(command), views(variables), {"/dev/null", output, errors},
                                /*SecondsToWait=*/0, /*MemoryLimit=*/0, &why);
  if (status == -1)
    fail(ErrorKind::Unavailable, "cannot run ", command.front(), ": ", why);
  return {status, read_file(output, kMostOutput), read_file(errors, kMostOutput) + why};
}

std::vector<fs::path> search_path() {
  std::vector<fs::path> folders;
  for (const std::string &folder : split(environment("PATH").value_or(""), ':'))
    if (folder.starts_with('/'))
      folders.emplace_back(folder);
  return folders;
}

std::optional<fs::path> find_program(const std::string &name, const std::vector<fs::path> &folders) {
  if (folders.empty()) // LLVM would search all of PATH, relative folders too
    return std::nullopt;
  const llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName(name, views({folders.begin(), folders.end()}));
  return found ? std::optional<fs::path>(*found) : std::nullopt;
}

} // namespace moegen
