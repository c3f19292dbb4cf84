// An elementwise formula of g and u.
#pragma once

#include "core/chunk.cuh"
#include "core/rounding.cuh"
#include "stream/vectors.cuh"

namespace moe {

template <class T, int Length> struct Run : Chunk<T, Length> {};

template <class T> struct Run<T, 1> {
  T element;

  MOE_FN void load_vector(const T *source) { element = *source; }
  MOE_FN void load_elements(const T *source) { element = *source; }
  MOE_FN float operator[](int /*i*/) const { return widen(element); }
};

// Where g and u lie in a row: g g g u u u, or g u g u g u, or g g g alone.
enum class InputForm : u8 { Halves, Pairs, Ungated };

template <class A, InputForm Form, class T> struct Operands {
  static constexpr int kRuns = Form == InputForm::Ungated ? 1 : 2;
  Run<T, A::kLength> runs[A::kUnroll][kRuns];

  // `which` is 0 for g and 1 for u.
  MOE_FN float at(int vector, int i, int which) const {
    const int place = Form == InputForm::Pairs ? 2 * i + which : which % kRuns * A::kLength + i;
    return runs[vector][place / A::kLength][place % A::kLength];
  }
};

// The input's elements for each output, in a run.
template <InputForm Form> constexpr int kSpread = 1;
template <> inline constexpr int kSpread<InputForm::Pairs> = 2;

// `start(vector)` gives where that vector's operands start.
template <class A, InputForm Form, class T, class Turn, class Start>
MOE_FN Operands<A, Form, T> load_runs(Turn turn, bool is_aligned, const Start &start) {
  constexpr int kRuns = Operands<A, Form, T>::kRuns;
  const auto source = [&](int i) {
    return start(i / kRuns) + i % kRuns * (Form == InputForm::Pairs ? A::kLength : A::kWidth);
  };
  Operands<A, Form, T> operands = {};
  if (is_aligned) {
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

// Called by: any thread. Shared memory: none. Barriers: none.
template <class A, InputForm Form, class Turn, class T>
MOE_FN Operands<A, Form, T> load_operands(Turn turn, const T *input, i64 stride) {
  return load_runs<A, Form, T>(turn, takes_vectors<A>(input, stride),
                               [&](int vector) { return input + turn.template offset<kSpread<Form>>(vector, stride); });
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <auto Formula, class A, InputForm Form, class T, class... Constants>
MOE_FN Floats<A> apply(const Operands<A, Form, T> &operands, Constants... constants) {
  Floats<A> results;
#pragma unroll
  for (int vector = 0; vector < A::kUnroll; ++vector) {
#pragma unroll
    for (int i = 0; i < A::kLength; ++i)
      results.at[vector][i] = Formula(operands.at(vector, i, 0), operands.at(vector, i, 1), constants...);
  }
  return results;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class A, class Turn, class T>
MOE_FN void store_results(Turn turn, const Floats<A> &results, T *output, i64 stride) {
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
