// The ranges of row counts that share a schedule.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "Kernel/Limits.h"

namespace moegen {

struct RowSpan {
  std::int64_t fewest = 0;
  std::int64_t most = kMostRows;

  [[nodiscard]] constexpr bool holds(std::int64_t rows) const { return fewest <= rows && rows <= most; }
};

struct Bucket {
  std::int64_t most_rows;
  std::int64_t typical_rows;
};

// From 64 to 8192 rows, each doubling changes how a gate's tiles fill the GPU.
// clang-format off
inline constexpr auto kBuckets = std::to_array<Bucket>(
    {{4, 1}, {48, 16}, {64, 64}, {128, 128}, {256, 256}, {512, 512}, {1024, 1024}, {2048, 2048}, {4096, 4096},
     {8192, 8192}, {32768, 16384}, {kMostRows, 65536}});
// clang-format on

template <class T> using PerBucket = std::array<T, kBuckets.size()>;

template <class T> PerBucket<T> in_every_bucket(const T &value) {
  PerBucket<T> all;
  all.fill(value);
  return all;
}

constexpr std::size_t bucket_of(std::int64_t rows) {
  std::size_t bucket = 0;
  while (bucket + 1 < kBuckets.size() && rows > kBuckets[bucket].most_rows)
    ++bucket;
  return bucket;
}

constexpr std::int64_t fewest_rows(std::size_t bucket) { return bucket == 0 ? 1 : kBuckets[bucket - 1].most_rows + 1; }

} // namespace moegen
