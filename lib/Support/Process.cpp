#include "Support/Process.h"

#include <cerrno>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <system_error>
#include <unistd.h>

#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Files.h"

namespace fs = std::filesystem;

namespace moegen {
namespace {

// It ends with a null.
std::vector<char *> c_list(std::vector<std::string> &words) {
  std::vector<char *> list(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i)
    list[i] = words[i].data();
  return list;
}

} // namespace

ProcessResult run_process(const std::vector<std::string> &command) {
  constexpr std::size_t kMostOutput = std::size_t{256} << 20;
  const TemporaryFolder folder;
  const fs::path output = folder / "output";
  const fs::path errors = folder / "errors";

  std::vector<std::string> words = command;
  // A compiler puts TMPDIR on its linker's command line, where a relative one could read as a flag.
  std::vector<std::string> variables = {"TMPDIR=" + folder.path().string()};
  for (char *const *variable = environ; variable != nullptr && *variable != nullptr; ++variable)
    if (!std::string_view(*variable).starts_with("TMPDIR="))
      variables.emplace_back(*variable);

  posix_spawn_file_actions_t streams;
  ::posix_spawn_file_actions_init(&streams);
  ::posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT, 0600);
  ::posix_spawn_file_actions_addopen(&streams, STDERR_FILENO, errors.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int failure =
      ::posix_spawnp(&child, words.front().c_str(), &streams, nullptr, c_list(words).data(), c_list(variables).data());
  ::posix_spawn_file_actions_destroy(&streams);
  if (failure != 0)
    fail(ErrorKind::Unavailable, "cannot run ", command.front(), ": ", std::generic_category().message(failure));

  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(output, kMostOutput),
          read_file(errors, kMostOutput)};
}

std::vector<fs::path> search_path() {
  std::vector<fs::path> folders;
  for (const std::string &folder : split(environment("PATH").value_or(""), ':'))
    if (folder.starts_with('/'))
      folders.emplace_back(folder);
  return folders;
}

std::optional<fs::path> find_program(const std::string &name, const std::vector<fs::path> &folders) {
  for (const fs::path &folder : folders)
    if (::access((folder / name).c_str(), X_OK) == 0)
      return folder / name;
  return std::nullopt;
}

} // namespace moegen
