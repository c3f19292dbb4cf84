#include "StandIn/Faults.h"

#include <atomic>
#include <csignal>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <gtest/gtest.h>

namespace moegen::test {
namespace {

std::atomic<Fault> fault_in_force = Fault::None;
std::atomic<int> drafts_to_spare = 0;
thread_local int draft_descriptor = -1;

bool strikes(Fault fault, int error) {
  if (fault_in_force != fault || drafts_to_spare > 0)
    return false;
  errno = error;
  return true;
}

void stop_once_at(Fault fault) {
  if (strikes(fault, 0)) {
    fault_in_force = Fault::None;
    std::raise(SIGSTOP);
  }
}

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage): --wrap's names.
extern "C" {

int __real_open(const char *path, int flags, ...);
ssize_t __real_write(int file, const void *bytes, std::size_t count);
int __real_fsync(int file);
int __real_close(int file);
int __real_rename(const char *from, const char *to);

int __wrap_open(const char *path, int flags, mode_t mode) {
  const bool creates = (flags & O_CREAT) != 0;
  if (creates && strikes(Fault::ReadOnly, EROFS))
    return -1;
  if (std::string_view(path).ends_with(".entry") &&
      (strikes(Fault::EntriesReadAsMissing, ENOENT) || strikes(Fault::EntriesReadAsStale, ESTALE)))
    return -1;
  const bool appends_blindly = (flags & O_APPEND) != 0 && strikes(Fault::StopBeforeWrite, 0);
  const int file = __real_open(path, appends_blindly ? flags & ~O_APPEND : flags, mode);
  if (appends_blindly)
    ::lseek(file, 0, SEEK_END);
  if (creates)
    draft_descriptor = file;
  return file;
}

ssize_t __wrap_write(int file, const void *bytes, std::size_t count) {
  if (file == draft_descriptor)
    stop_once_at(Fault::StopBeforeWrite);
  return file == draft_descriptor && strikes(Fault::FullAtWrite, ENOSPC) ? -1 : __real_write(file, bytes, count);
}

int __wrap_fsync(int file) { return strikes(Fault::FullAtFlush, ENOSPC) ? -1 : __real_fsync(file); }

int __wrap_close(int file) {
  const int result = __real_close(file);
  if (file != draft_descriptor)
    return result;
  draft_descriptor = -1;
  const bool full = strikes(Fault::FullAtClose, EDQUOT);
  --drafts_to_spare;
  return full ? -1 : result;
}

int __wrap_rename(const char *from, const char *to) {
  stop_once_at(Fault::StopBeforeRename);
  return strikes(Fault::RenameFails, EIO) ? -1 : __real_rename(from, to);
}

} // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)

Child::Child(Fault fault, const std::function<void()> &work, int sound_drafts) {
  std::fflush(nullptr);
  id_ = ::fork();
  if (id_ < 0)
    throw std::system_error(errno, std::generic_category(), "fork");
  if (id_ > 0)
    return;
  ::alarm(120); // a hang becomes a failure
  fault_in_force = fault;
  drafts_to_spare = sound_drafts;
  EXPECT_NO_THROW(work());
  std::fflush(nullptr);
  ::_exit(testing::Test::HasFailure() ? 1 : 0);
}

int Child::wait() {
  int status = -1;
  if (id_ > 0 && ::waitpid(id_, &status, WUNTRACED) == id_ && !WIFSTOPPED(status))
    id_ = 0;
  return status;
}

bool Child::stops() {
  const int status = wait();
  return WIFSTOPPED(status);
}

void Child::resume() const {
  if (id_ > 0)
    ::kill(id_, SIGCONT);
}

bool Child::succeeds() { return wait() == 0; }

void Child::kill() {
  if (id_ > 0 && ::kill(id_, SIGKILL) == 0)
    wait();
}

} // namespace moegen::test
