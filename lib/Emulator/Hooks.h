// What an emulated kernel asks of the emulator. Both sides are compiled with this header.
#ifndef MOEGEN_EMULATOR_HOOKS_H
#define MOEGEN_EMULATOR_HOOKS_H

namespace moegen::emulator {

// The site at which a warp also waits for the rest of its block.
constexpr const char *kBlockBarrier = "sync_block";

struct Hooks {
  unsigned block;
  unsigned blocks;
  unsigned thread;
  // Returns what each of the warp's 32 lanes offered, once all have come to the same `site`.
  const unsigned *(*exchange)(Hooks *hooks, unsigned value, const char *site);
  void (*pdl_wait)(Hooks *hooks);
};

} // namespace moegen::emulator

#endif
