// An elementwise formula over the valid rows. Their outputs are taken as one run of vectors, at which blocks take
// turns.
#pragma once

#include "load.cuh"
#include "narrow.cuh"
#include "score.cuh"

namespace moe {

template <int Width, int Length, int Unroll, int Threads> struct ActivationLayout {
  static constexpr int kWidth = Width;
  static constexpr int kLength = Length; // of a vector
  static constexpr int kUnroll = Unroll;
  static constexpr int kThreads = Threads;
  static constexpr int kVectors = Width / Length; // a row
};

// The vectors that a thread takes in one turn. It is also the iterator over its turns.
template <class A> struct Turn {
  u64 first;
  u64 count; // of all the valid rows

  MOE_FN u64 index(int i) const { return first + static_cast<u64>(i * A::kThreads); }
  MOE_FN bool has(int i) const { return i == 0 || index(i) < count; }
  // Where vector `i` starts in a matrix with `Spread` elements for each output.
  template <int Spread> MOE_FN i64 offset(int i, i64 stride) const {
    return static_cast<i64>(index(i) / A::kVectors) * stride +
           static_cast<i64>(index(i) % A::kVectors * A::kLength * Spread);
  }

  MOE_FN Turn begin() const { return *this; }
  MOE_FN u64 end() const { return count; }
  MOE_FN Turn operator*() const { return *this; }
  MOE_FN bool operator!=(u64 last) const { return first < last; }
  MOE_FN void operator++() { first += u64{block_count()} * A::kThreads * A::kUnroll; }
};

// `valid_rows` may be null.
template <class A> MOE_FN Turn<A> valid_turns(i64 rows, const i32 *valid_rows) {
  const i32 valid = valid_rows == nullptr ? static_cast<i32>(rows) : *valid_rows;
  const u32 clamped = valid < 0 ? 0 : min(static_cast<u32>(valid), static_cast<u32>(rows));
  return {block_index() * A::kThreads * A::kUnroll + thread_index(), u64{clamped} * A::kVectors};
}

template <class T, int Length> struct Run : Chunk<T, Length> {};

template <class T> struct Run<T, 1> {
  T element;

  MOE_FN void load_vector(const T *source) { element = *source; }
  MOE_FN void load_elements(const T *source) { element = *source; }
  MOE_FN float operator[](int /*i*/) const { return widen(element); }
};

// Where g and u lie in a row, if not in its halves.
constexpr int kPairs = 1;
constexpr int kUngated = 2;

template <class A, int Form, class T> struct Operands {
  static constexpr int kRuns = Form == kUngated ? 1 : 2;
  Run<T, A::kLength> runs[A::kUnroll][kRuns];

  // `which` is 0 for g and 1 for u.
  MOE_FN float at(int vector, int i, int which) const {
    const int place = Form == kPairs ? 2 * i + which : which % kRuns * A::kLength + i;
    return runs[vector][place / A::kLength][place % A::kLength];
  }
};

template <class A, class T> MOE_FN bool takes_vectors(const T *matrix, i64 stride) {
  return (reinterpret_cast<u64>(matrix) | stride * sizeof(T)) % (A::kLength * sizeof(T)) == 0;
}

template <class A, int Form, class T>
MOE_FN Operands<A, Form, T> load_operands(Turn<A> turn, const T *input, i64 stride) {
  constexpr int kRuns = Operands<A, Form, T>::kRuns;
  const auto source = [&](int i) {
    return input + turn.template offset<Form == kPairs ? 2 : 1>(i / kRuns, stride) +
           i % kRuns * (Form == kPairs ? A::kLength : A::kWidth);
  };
  Operands<A, Form, T> operands = {};
  if (takes_vectors<A>(input, stride)) {
#pragma unroll
    for (int i = 0; i < A::kUnroll * kRuns; ++i)
      if (turn.has(i / kRuns))
        operands.runs[i / kRuns][i % kRuns].load_vector(source(i));
  } else {
#pragma unroll
    for (int i = 0; i < A::kUnroll * kRuns; ++i)
      if (turn.has(i / kRuns))
        operands.runs[i / kRuns][i % kRuns].load_elements(source(i));
  }
  return operands;
}

MOE_FN float max_nan(float a, float b) { return -min_nan(-a, -b); }

template <class A> struct Results {
  float at[A::kUnroll][A::kLength];
};

template <auto Formula, class A, int Form, class T, class... Constants>
MOE_FN Results<A> apply(const Operands<A, Form, T> &operands, Constants... constants) {
  Results<A> results;
#pragma unroll
  for (int vector = 0; vector < A::kUnroll; ++vector) {
#pragma unroll
    for (int i = 0; i < A::kLength; ++i)
      results.at[vector][i] = Formula(operands.at(vector, i, 0), operands.at(vector, i, 1), constants...);
  }
  return results;
}

template <class A, class T> MOE_FN void store_results(Turn<A> turn, const Results<A> &results, T *output, i64 stride) {
#pragma unroll
  for (int vector = 0; vector < A::kUnroll; ++vector) {
    if (!turn.has(vector))
      continue;
    Vector<T, A::kLength> rounded;
#pragma unroll
    for (int i = 0; i < A::kLength; ++i)
      narrow(rounded.at[i], results.at[vector][i]);
    T *target = output + turn.template offset<1>(vector, stride);
    if (takes_vectors<A>(output, stride)) {
      *reinterpret_cast<Vector<T, A::kLength> *>(target) = rounded;
    } else {
#pragma unroll
      for (int i = 0; i < A::kLength; ++i)
        target[i] = rounded.at[i];
    }
  }
}

} // namespace moe
