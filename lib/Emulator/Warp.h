#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <ucontext.h>

#include "Emulator/Hooks.h"

namespace moegen::emulator {

// Runs a warp's 32 lanes as fibres, which take turns from one exchange to the next.
class Warp : Hooks {
public:
  using Entry = void (*)(Hooks *, void *const *parameters);

  // `on_wait` may be empty.
  Warp(Entry entry, void *const *parameters, std::function<void()> on_wait);

  // Throws if the lanes do not all come to the same exchanges.
  void run(unsigned block_index, unsigned first_thread);

private:
  static constexpr int kLanes = 32;
  static constexpr std::size_t kStackBytes = std::size_t{256} << 10;

  struct Lane {
    ucontext_t context;
    const char *site; // where it waits; null once it has returned
  };

  static void start();
  void resume(int lane);
  void yield(const char *site);
  [[nodiscard]] char *stack_of(int lane) const { return stacks_.get() + lane * kStackBytes; }

  Entry entry_;
  void *const *parameters_;
  std::function<void()> on_wait_;
  std::unique_ptr<char[]> stacks_; // NOLINT(modernize-avoid-c-arrays): a vector would touch every page
  std::array<Lane, kLanes> lanes_ = {};
  std::array<unsigned, kLanes> offered_ = {};
  std::array<unsigned, kLanes> exchanged_ = {};
  ucontext_t scheduler_ = {};
  const void *scheduler_stack_ = nullptr;
  std::size_t scheduler_stack_bytes_ = 0;
};

} // namespace moegen::emulator
