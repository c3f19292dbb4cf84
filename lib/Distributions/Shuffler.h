// Random choices that are the same with every standard library, since ranks on different hosts must agree.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace moegen {

// SplitMix64 (Steele, Lea and Flood, 2014).
class Shuffler {
public:
  explicit Shuffler(std::uint64_t seed, std::uint64_t skipped = 0) : state_(seed + skipped * kStep) {}

  std::uint64_t next() {
    std::uint64_t x = state_ += kStep;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  // `count` is from 1 to 2^32.
  std::size_t below(std::size_t count) { return (next() >> 32) * count >> 32; }

  template <class Items> void shuffle(Items &&items) {
    for (std::size_t left = items.size(); left > 1; --left)
      std::swap(items[left - 1], items[below(left)]);
  }

  // Removes one at random, and leaves the rest in any order.
  int take(std::vector<int> &items) {
    std::swap(items[below(items.size())], items.back());
    const int taken = items.back();
    items.pop_back();
    return taken;
  }

private:
  static constexpr std::uint64_t kStep = 0x9e3779b97f4a7c15;
  std::uint64_t state_;
};

} // namespace moegen
