#include "Emulator/Warp.h"

#include <algorithm>
#include <cstring>

#include "Support/Errors.h"

// AddressSanitizer must be told of stacks that it did not make. These are null without it.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **saved, const void *bottom, std::size_t size);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *saved, const void **bottom, std::size_t *size);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace moegen::emulator {
namespace {

thread_local Warp *starting = nullptr;

void leave_for(void **saved, const void *stack, std::size_t bytes) {
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(saved, stack, bytes);
}

void arrive(void *saved, const void **from_stack = nullptr, std::size_t *from_bytes = nullptr) {
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(saved, from_stack, from_bytes);
}

const char *describe(const char *site) { return site == nullptr ? "the kernel's end" : site; }

} // namespace

Warp::Warp(Entry entry, void *const *parameters, std::function<void()> on_wait)
    : Hooks{}, entry_(entry), parameters_(parameters), on_wait_(std::move(on_wait)),
      stacks_(new char[kLanes * kStackBytes]) {
  exchange = [](Hooks *hooks, unsigned value, const char *site) -> const unsigned * {
    auto &warp = *static_cast<Warp *>(hooks);
    warp.offered_[warp.thread % kLanes] = value;
    warp.yield(site);
    return warp.exchanged_.data();
  };
  pdl_wait = [](Hooks *hooks) {
    if (const auto &callback = static_cast<Warp *>(hooks)->on_wait_)
      callback();
  };
}

void Warp::start() {
  Warp &warp = *starting;
  arrive(nullptr, &warp.scheduler_stack_, &warp.scheduler_stack_bytes_);
  warp.entry_(&warp, warp.parameters_);
  warp.yield(nullptr);
}

void Warp::resume(int lane) {
  void *saved = nullptr;
  leave_for(&saved, stack_of(lane), kStackBytes);
  ::swapcontext(&scheduler_, &lanes_[lane].context);
  arrive(saved);
}

void Warp::yield(const char *site) {
  Lane &lane = lanes_[thread % kLanes];
  lane.site = site;
  void *saved = nullptr;
  leave_for(site == nullptr ? nullptr : &saved, scheduler_stack_, scheduler_stack_bytes_);
  ::swapcontext(&lane.context, &scheduler_);
  arrive(saved);
}

void Warp::run(unsigned block_index, unsigned first_thread) {
  starting = this;
  block = block_index;
  for (int lane = 0; lane < kLanes; ++lane) {
    ucontext_t &context = lanes_[lane].context;
    ::getcontext(&context);
    context.uc_stack = {.ss_sp = stack_of(lane), .ss_flags = 0, .ss_size = kStackBytes};
    ::makecontext(&context, start, 0);
    context.uc_stack = {}; // or AddressSanitizer clears the whole stack's shadow at every switch
  }
  for (bool backwards = false;; backwards = !backwards) {
    // Code that relies on the order in which lanes run should not pass.
    for (int turn = 0; turn < kLanes; ++turn) {
      const int lane = backwards ? kLanes - 1 - turn : turn;
      thread = first_thread + lane;
      resume(lane);
    }
    for (int lane = 1; lane < kLanes; ++lane)
      if (std::strcmp(describe(lanes_[lane].site), describe(lanes_[0].site)) != 0)
        fail(ErrorKind::Internal, "a warp diverged in block ", block, ": thread ", first_thread, " reached ",
             describe(lanes_[0].site), ", and thread ", first_thread + lane, " reached ", describe(lanes_[lane].site));
    if (lanes_[0].site == nullptr)
      return;
    exchanged_ = offered_;
  }
}

} // namespace moegen::emulator
