// What an emulated kernel asks of the emulator. Both sides are compiled with this header.
#ifndef MOEGEN_EMULATOR_HOOKS_H
#define MOEGEN_EMULATOR_HOOKS_H

namespace moegen::emulator {

// The site at which a warp also waits for the rest of its block.
constexpr const char *kBlockBarrier = "sync_block";
// That at which it lets the other warps run, since it waits for their arrivals.
constexpr const char *kPause = "a pause";
// That from which it never goes on, and at which no barrier misses it.
constexpr const char *kLeft = "leave";

struct Hooks {
  unsigned block;
  unsigned blocks;
  unsigned thread;
  unsigned arrivals; // so far, at any barrier in shared memory
  // Returns what each of the warp's 32 lanes offered, once all have come to the same `site`.
  const unsigned *(*exchange)(Hooks *hooks, unsigned value, const char *site);
  void (*pdl_wait)(Hooks *hooks);
};

} // namespace moegen::emulator

#endif
