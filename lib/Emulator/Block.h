#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <ucontext.h>
#include <vector>

#include "Emulator/Hooks.h"

namespace moegen::emulator {

// Runs a block's threads as fibres. A warp's lanes take turns from one exchange to the next, and warps take turns from
// one barrier or pause to the next.
class Block : Hooks {
public:
  using Entry = void (*)(Hooks *, void *const *parameters);

  // `on_wait` may be empty.
  Block(Entry entry, int threads, void *const *parameters, std::function<void()> on_wait);

  // Throws if a warp's lanes do not all come to the same exchanges, or the warps to the same barriers, or if a
  // wait would never end.
  void run(unsigned block_index, unsigned block_count);

private:
  static constexpr int kLanes = 32;
  static constexpr std::size_t kStackBytes = std::size_t{256} << 10;

  struct Fibre {
    ucontext_t context;
    std::string_view site; // where it waits
  };

  static void start();
  void resume(int index);
  void yield(std::string_view site);
  // Up to a barrier, a pause or its end.
  void run_warp(int first);
  void run_warps_at(std::string_view site);
  [[nodiscard]] bool has_warp_at(std::string_view site) const;
  void require_same_site(int first, int count, const char *unit) const;
  [[nodiscard]] char *stack_of(int index) const { return stacks_.get() + index * kStackBytes; }

  Entry entry_;
  void *const *parameters_;
  std::function<void()> on_wait_;
  std::unique_ptr<char[]> stacks_; // NOLINT(modernize-avoid-c-arrays): a vector would touch every page
  std::vector<Fibre> fibres_;
  std::array<unsigned, kLanes> offered_ = {};
  std::array<unsigned, kLanes> exchanged_ = {};
  ucontext_t scheduler_ = {};
  const void *scheduler_stack_ = nullptr;
  std::size_t scheduler_stack_bytes_ = 0;
};

} // namespace moegen::emulator
