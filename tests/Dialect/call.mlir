// RUN: moe-opt %s --moe-simplify --moe-schedule | FileCheck %s
// RUN: moe-opt %s --moe-to-emitc | FileCheck %s --check-prefix CUDA
// A kind of kernel that the compiler has never heard of.

!layout = !moe.opaque<"Mixing">
!floats = !moe.buffer<f32>

// An early load moves above the wait, if its operands are there. A call whose result is unused stays.
// CHECK: moe.layout "mix.cuh" "MixLayout"<Width = 8, Exact = true, Order = "moe::Order::Rows">
// CHECK-NEXT: "load_gains" over %Mixing (read %gains)
// CHECK-NEXT: moe.pdl_wait
// CHECK-NEXT: "find_rows"
// CHECK-NEXT: "load_row_gains"
// CHECK-NEXT: moe.for_each
// CHECK: "mix" over %Mixing<Count = 2> (%{{.*}}, %gain, read %input, write %output, update %total)

// Only what some call writes is not const.
// CUDA: include "mix.cuh"
// CUDA: "const float* /*$gains*/"{{.*}}"const float* /*$input*/"{{.*}}"float* /*$output*/"{{.*}}"float* /*$total*/"
// CUDA: using Mixing = moe::MixLayout</*Width=*/8, /*Exact=*/true, /*Order=*/moe::Order::Rows>;
// CUDA: for (const auto row :
// CUDA: // Mix a row.
// CUDA: "moe::mix"{{.*}}"Mixing"{{.*}}"/*Count=*/2"
moe.kernel "mix" threads 32 {
  %rows = moe.argument "rows" : i64
  %gains = moe.argument "gains" : !floats
  %input = moe.argument "input" : !floats
  %output = moe.argument "output" : !floats
  %total = moe.argument "total" : !floats
  %layout = moe.layout "mix.cuh" "MixLayout"<Width = 8, Exact = true, Order = "moe::Order::Rows"> {comment = ""} : !layout
  moe.pdl_wait
  %all = moe.call "mix.cuh" "find_rows" over %layout (%rows) {comment = ""} : (!layout, i64) -> !moe.opaque<"all">
  %gain = moe.call early "mix.cuh" "load_gains" over %layout (read %gains) {comment = ""}
      : (!layout, !floats) -> !moe.opaque<"gain">
  %unused = moe.call early "mix.cuh" "load_row_gains" over %layout (%all, read %gains) {comment = ""}
      : (!layout, !moe.opaque<"all">, !floats) -> !moe.opaque<"unused">
  moe.for_each %all : !moe.opaque<"all"> {
  ^bb0(%row: !moe.opaque<"row">):
    moe.call "mix.cuh" "mix" over %layout<Count = 2> (%row, %gain, read %input, write %output, update %total)
        {comment = "Mix a row."} : (!layout, !moe.opaque<"row">, !moe.opaque<"gain">, !floats, !floats, !floats) -> ()
  }
}
