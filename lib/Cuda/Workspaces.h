// Scratch memory for launches whose caller brings none.
//
// A kernel may still be reading its workspace when the next one starts, so the memory must not go back to a framework's
// allocator, which would hand it to that kernel. It stays here, and passes only between moe-gen's launches, which touch
// it after their PDL wait.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "Cuda/Context.h"

namespace moegen::cuda {

class Workspaces {
public:
  // One for each device. It is never destroyed, since a graph may outlive everything else.
  static Workspaces &of(int ordinal);

  // At least `bytes`, for launches on `stream` that are queued while the result is held. It is legal in a capture, and
  // the memory then belongs to that graph until the graph is destroyed.
  Owned borrow(Handle stream, std::size_t bytes);

private:
  // Launches of one owner run in order: those of a stream, or of a stream within one capture.
  using Owner = std::pair<Handle, std::uint64_t>;
  using Blocks = std::multimap<std::size_t, DevicePointer>; // by size

  explicit Workspaces(int ordinal) : context_(ordinal) {}

  bool is_new(const Owner &owner);
  void reclaim_with(Handle graph, const Owner &owner);
  Blocks::node_type take(const Owner &owner, std::size_t bytes);

  Context context_;
  std::mutex mutex_; // never held during a driver call, since the driver's own thread takes it too
  std::map<Owner, Blocks> idle_;
  Blocks unowned_;
};

} // namespace moegen::cuda
