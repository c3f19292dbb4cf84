// Faults of the file system, and processes to meet them in. The linker sends this program's file calls through here.
#pragma once

#include <cstdint>
#include <functional>
#include <sys/types.h>

namespace moegen::test {

enum class Fault : std::uint8_t {
  None,
  ReadOnly,
  FullAtWrite,
  FullAtFlush,
  FullAtClose,
  RenameFails,
  EntriesReadAsMissing,
  EntriesReadAsStale,
  StopBeforeWrite,  // the process stops, once; as on NFS, an append then goes where the file ended when it was opened
  StopBeforeRename, // the process stops, once, with its draft written
};

// A forked process that runs `work` under a fault, which begins after `sound_drafts` drafts.
class Child {
public:
  Child(Fault fault, const std::function<void()> &work, int sound_drafts = 0);
  ~Child() { kill(); }
  Child(const Child &) = delete;
  Child &operator=(const Child &) = delete;

  [[nodiscard]] bool stops();
  void resume() const;
  // Whether it ended, with no exception and no failed expectation.
  [[nodiscard]] bool succeeds();
  void kill();

private:
  int wait();

  pid_t id_ = 0;
};

} // namespace moegen::test
