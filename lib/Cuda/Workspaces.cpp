#include "Cuda/Workspaces.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <memory>

namespace moegen::cuda {
namespace {

constexpr std::size_t kSmallestBlock = 4096;

struct Capture {
  std::uint64_t id = 0; // 0 outside any
  Handle graph = nullptr;
};

Capture capture_on(Handle stream) {
  if (stream == nullptr) // the legacy stream cannot be captured, and asking could spoil another's capture
    return {};
  int status = 0;
  Capture capture;
  check(driver().capture_info(stream, &status, &capture.id, &capture.graph, nullptr, nullptr),
        "ask whether the stream is being captured");
  return status == kCaptureActive ? capture : Capture();
}

// A capture forbids allocating, on every thread, unless that thread says that it knows better.
DevicePointer allocate_despite_captures(std::size_t bytes) {
  int mode = kCaptureRelaxed;
  check(driver().exchange_capture_mode(&mode), "relax the capture mode");
  DevicePointer memory = nullptr;
  const Status status = driver().allocate(&memory, bytes);
  driver().exchange_capture_mode(&mode);
  check(status, "allocate a workspace");
  return memory;
}

} // namespace

Workspaces &Workspaces::of(int ordinal) {
  static std::mutex mutex;
  static auto &all = *new std::map<int, Workspaces *>;
  const std::scoped_lock lock(mutex);
  Workspaces *&found = all[ordinal];
  if (found == nullptr)
    found = new Workspaces(ordinal);
  return *found;
}

Owned Workspaces::borrow(Handle stream, std::size_t bytes) {
  const ContextScope scope(context_);
  const Capture capture = capture_on(stream);
  const Owner owner = {stream, capture.id};
  if (capture.graph != nullptr && is_new(owner))
    reclaim_with(capture.graph, owner);
  // Powers of two, so that an owner whose needs grow leaves no more behind than it uses.
  const std::size_t size = std::bit_ceil(std::max(bytes, kSmallestBlock));
  const Blocks::node_type found = take(owner, size);
  const Blocks::value_type block = found ? Blocks::value_type(found.key(), found.mapped())
                                         : Blocks::value_type(size, allocate_despite_captures(size));
  return {block.second, [this, owner, block](DevicePointer /*memory*/) {
            const std::scoped_lock lock(mutex_);
            idle_[owner].insert(block);
          }};
}

bool Workspaces::is_new(const Owner &owner) {
  const std::scoped_lock lock(mutex_);
  return idle_.try_emplace(owner).second;
}

// The driver calls back once the graph and its instances are destroyed, and their last launch has ended.
void Workspaces::reclaim_with(Handle graph, const Owner &owner) {
  using Callback = std::function<void()>;
  auto reclaim = std::make_unique<Callback>([this, owner] {
    const std::scoped_lock lock(mutex_);
    unowned_.merge(idle_[owner]);
    idle_.erase(owner);
  });
  const auto call_once = [](void *callback) { (*std::unique_ptr<Callback>(static_cast<Callback *>(callback)))(); };
  Handle object = nullptr;
  check(driver().create_user_object(&object, reclaim.get(), call_once, 1, kUserObjectNoDestructorSync),
        "tie a workspace to the graph");
  std::ignore = reclaim.release();
  check(driver().retain_user_object(graph, object, 1, kUserObjectMove), "tie a workspace to the graph");
}

Workspaces::Blocks::node_type Workspaces::take(const Owner &owner, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  for (Blocks *blocks : {&idle_[owner], &unowned_})
    if (const auto found = blocks->lower_bound(bytes); found != blocks->end())
      return blocks->extract(found);
  return {};
}

} // namespace moegen::cuda
