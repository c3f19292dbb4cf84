#include "Emulator/Block.h"

#include <algorithm>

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

constexpr std::string_view kEnd = "the kernel's end";

thread_local Block *starting = nullptr;

void leave_for(void **saved, const void *stack, std::size_t bytes) {
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(saved, stack, bytes);
}

void arrive(void *saved, const void **from_stack = nullptr, std::size_t *from_bytes = nullptr) {
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(saved, from_stack, from_bytes);
}

} // namespace

Block::Block(Entry entry, int threads, void *const *parameters, std::function<void()> on_wait)
    : Hooks{}, entry_(entry), parameters_(parameters), on_wait_(std::move(on_wait)),
      stacks_(new char[threads * kStackBytes]), fibres_(threads) {
  exchange = [](Hooks *hooks, unsigned value, const char *site) -> const unsigned * {
    auto &self = *static_cast<Block *>(hooks);
    self.offered_[self.thread % kLanes] = value;
    self.yield(site);
    return self.exchanged_.data();
  };
  pdl_wait = [](Hooks *hooks) {
    if (const auto &callback = static_cast<Block *>(hooks)->on_wait_)
      callback();
  };
}

void Block::start() {
  Block &self = *starting;
  arrive(nullptr, &self.scheduler_stack_, &self.scheduler_stack_bytes_);
  self.entry_(&self, self.parameters_);
  self.yield(kEnd);
}

void Block::resume(int index) {
  thread = index;
  void *saved = nullptr;
  leave_for(&saved, stack_of(index), kStackBytes);
  ::swapcontext(&scheduler_, &fibres_[index].context);
  arrive(saved);
}

void Block::yield(std::string_view site) {
  Fibre &fibre = fibres_[thread];
  fibre.site = site;
  void *saved = nullptr;
  leave_for(site == kEnd || site == kLeft ? nullptr : &saved, scheduler_stack_, scheduler_stack_bytes_);
  ::swapcontext(&fibre.context, &scheduler_);
  arrive(saved);
}

void Block::require_same_site(int first, int count, const char *unit) const {
  const int end = first + count;
  const auto has_left = [&](int index) { return count > kLanes && fibres_[index].site == kLeft; };
  while (first < end && has_left(first))
    ++first;
  for (int index = first + 1; index < end; ++index)
    if (fibres_[index].site != fibres_[first].site && !has_left(index))
      fail(ErrorKind::Internal, unit, " diverged in block ", block, ": thread ", first, " reached ",
           fibres_[first].site, ", and thread ", index, " reached ", fibres_[index].site);
}

void Block::run_warp(int first) {
  for (bool backwards = false;; backwards = !backwards) {
    // Code that relies on the order in which lanes run should not pass.
    for (int turn = 0; turn < kLanes; ++turn)
      resume(first + (backwards ? kLanes - 1 - turn : turn));
    require_same_site(first, kLanes, "a warp");
    if (const std::string_view site = fibres_[first].site;
        site == kEnd || site == kBlockBarrier || site == kPause || site == kLeft)
      return;
    exchanged_ = offered_;
  }
}

void Block::run_warps_at(std::string_view site) {
  for (int first = 0; first < std::ssize(fibres_); first += kLanes)
    if (fibres_[first].site == site)
      run_warp(first);
}

bool Block::has_warp_at(std::string_view site) const { return std::ranges::count(fibres_, site, &Fibre::site) > 0; }

void Block::run(unsigned block_index, unsigned block_count) {
  starting = this;
  block = block_index;
  blocks = block_count;
  const auto threads = static_cast<int>(fibres_.size());
  for (int index = 0; index < threads; ++index) {
    ucontext_t &context = fibres_[index].context;
    ::getcontext(&context);
    context.uc_stack = {.ss_sp = stack_of(index), .ss_flags = 0, .ss_size = kStackBytes};
    ::makecontext(&context, start, 0);
    context.uc_stack = {}; // or AddressSanitizer clears the whole stack's shadow at every switch
    fibres_[index].site = kBlockBarrier;
  }
  while (has_warp_at(kBlockBarrier)) {
    run_warps_at(kBlockBarrier);
    while (has_warp_at(kPause)) {
      const unsigned before = arrivals;
      run_warps_at(kPause);
      if (arrivals == before && has_warp_at(kPause))
        fail(ErrorKind::Internal, "block ", block, " waits for what will never come");
    }
    require_same_site(0, threads, "the warps");
  }
}

} // namespace moegen::emulator
