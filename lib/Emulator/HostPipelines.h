// The intrinsics by which warps and blocks hand work to each other, for the host compiler. It follows HostIntrinsics.h.
// Copies and products are done as soon as they are started.

namespace moe {

inline unsigned shared_address(const void *place) {
  return static_cast<unsigned>(reinterpret_cast<unsigned long>(place));
}

inline void start_copy(void *target, const void *source, bool exists = true) {
  struct alignas(16) Bytes {
    unsigned words[4];
  };
  *static_cast<Bytes *>(target) = exists ? *static_cast<const Bytes *>(source) : Bytes{};
}
inline void finish_copies() {}

// The count of arrivals a phase is in the high half, and of all arrivals so far in the low half.
inline void expect_arrivals(unsigned long long *barrier, unsigned count) {
  *barrier = static_cast<unsigned long long>(count) << 32;
}
inline void arrive(unsigned long long *barrier) {
  ++*barrier;
  ++hooks->arrivals;
}
inline void arrive_after_copies(unsigned long long *barrier) { arrive(barrier); }
inline void await_phase(const unsigned long long *barrier, unsigned phase) {
  while (any_lane(static_cast<unsigned>(*barrier) / (*barrier >> 32) % 2 == phase % 2))
    exchange(0, moegen::emulator::kPause);
}

[[noreturn]] inline void leave() {
  exchange(0, moegen::emulator::kLeft);
  __builtin_trap();
}

inline void store_relaxed(unsigned long long *target, unsigned long long word) { *target = word; }
inline void store_relaxed(unsigned long long *target, unsigned long long first, unsigned long long second) {
  target[0] = first;
  target[1] = second;
}
inline void load_relaxed(const unsigned long long *source, unsigned long long (&words)[2]) {
  __builtin_memcpy(words, __builtin_assume_aligned(source, 16), sizeof(words));
}
// As in a graph's replays, so that only erasing keeps one launch's letters from the next.
inline unsigned long long launch_id() { return 0; }
// Earlier blocks have ended, so what has not come yet never will.
inline void keep_waiting(unsigned /*tries*/) { exchange(0, moegen::emulator::kPause); }

inline void load_fragments(unsigned (&words)[4], const void *row) {
  const unsigned lane = thread_index() % 32;
  const unsigned *addresses = exchange(shared_address(row), "load_fragments");
  for (int i = 0; i < 4; ++i) {
    const auto distance = static_cast<int>(addresses[8 * i + lane / 4] - shared_address(row));
    words[i] = reinterpret_cast<const unsigned *>(static_cast<const char *>(row) + distance)[lane % 4];
  }
}

constexpr bool kHasWarpgroups = true;

template <int Count> void lower_registers() {}
template <int Count> void raise_registers() {}
inline void admit_shared_writes() {}
template <int Count> void begin_products(float (& /*sums*/)[Count]) { sync_warp(); }
inline void commit_products() {}
template <int Later, int Count> void end_products(float (& /*sums*/)[Count]) { sync_warp(); }

// The GPU swizzles the address itself, so a matrix that is not aligned is misread.
template <bool IsF16> void read_swizzled(float (&values)[16], const void *matrix, unsigned line, int step) {
  for (int k = 0; k < 16; ++k) {
    const unsigned long address = reinterpret_cast<unsigned long>(matrix) + 128UL * line + 32UL * step + 2UL * k;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const unsigned short bits = *reinterpret_cast<const unsigned short *>(address ^ (address >> 3 & 0x70));
    values[k] = IsF16 ? widen_f16(bits) : float_of(static_cast<unsigned>(bits) << 16);
  }
}

// It adds in the order of multiply_tiles, so as to give its bits.
template <bool IsF16, bool Adds, int Count>
void multiply_rows(float (&sums)[Count], const float (&rows)[2][16], const void *b, int step) {
  const unsigned lane = thread_index() % 32;
  for (int i = 0; i < Count / 2; ++i) {
    float column[16];
    read_swizzled<IsF16>(column, b, i / 2 * 8 + lane % 4 * 2 + i % 2, step);
    for (int half = 0; half < 2; ++half) {
      float &sum = sums[i / 2 * 4 + 2 * half + i % 2];
      double exact = Adds ? sum : 0;
      for (int k = 0; k < 16; ++k)
        exact += static_cast<double>(rows[half][k]) * column[k];
      sum = canonical(static_cast<float>(exact));
    }
  }
}

template <bool IsF16, bool Adds, int Count>
void start_product(float (&sums)[Count], const void *a, const void *b, int step) {
  float rows[2][16];
  for (unsigned half = 0; half < 2; ++half)
    read_swizzled<IsF16>(rows[half], a, thread_index() % 128 / 32 * 16 + thread_index() % 32 / 4 + 8 * half, step);
  multiply_rows<IsF16, Adds>(sums, rows, b, step);
}
template <bool IsF16, bool Adds, int Count>
void start_product(float (&sums)[Count], const unsigned (&a)[4], const void *b, int step) {
  float rows[2][16];
  for (int word = 0; word < 4; ++word) {
    const unsigned *words = exchange(a[word], "start_product") + thread_index() % 32 / 4 * 4;
    for (int k = 0; k < 8; ++k)
      rows[word % 2][word / 2 * 8 + k] = half_of_pair(words[k / 2], k % 2);
  }
  multiply_rows<IsF16, Adds>(sums, rows, b, step);
}

} // namespace moe
