// RUN: moe-opt %s --moe-simplify | FileCheck %s
// Routers that no spec gives, in which a rewrite would change what becomes of NaN.

!row = !moe.per_expert<8>
!ids = !moe.columns<2, i32>
!weights = !moe.columns<2, f32>

// top_k's keys have -inf for NaN.
// CHECK-LABEL: "stores_logits"
// CHECK: moe.gather %table at %best
moe.router "stores_logits" experts 8 {
  %rows = moe.argument "rows" : i64
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !row
  %ids, %keys = moe.top_k %z : !row -> !ids
  %w = moe.gather %z at %ids : !row at !ids
  moe.store %w to %buffer : !weights to !moe.buffer<f32>
}

// Nothing would clear a NaN winner's weight.
// CHECK-LABEL: "no_make_finite"
// CHECK: moe.score %table
// CHECK: moe.sink_nan
moe.router "no_make_finite" experts 8 {
  %rows = moe.argument "rows" : i64
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !row
  %s = moe.score %z : !row {
  ^bb0(%x: f32):
    %y = moe.sigmoid %x
    moe.yield %y
  }
  %biased = moe.add_bias %s, %z : !row
  %sunk = moe.sink_nan %biased by %z : !row
  %ids, %keys = moe.top_k %sunk : !row -> !ids
  %w = moe.gather %s at %ids : !row at !ids
  moe.store %w to %buffer : !weights to !moe.buffer<f32>
}

// This score is 1/2 at -inf, where make_finite would give 0.
// CHECK-LABEL: "score_does_not_vanish"
// CHECK: moe.score %table
// CHECK: moe.sink_nan
moe.router "score_does_not_vanish" experts 8 {
  %rows = moe.argument "rows" : i64
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !row
  %s = moe.score %z : !row {
  ^bb0(%x: f32):
    %inner = moe.sigmoid %x
    %y = moe.sigmoid %inner
    moe.yield %y
  }
  %biased = moe.add_bias %s, %z : !row
  %sunk = moe.sink_nan %biased by %z : !row
  %ids, %keys = moe.top_k %sunk : !row -> !ids
  %w = moe.gather %s at %ids : !row at !ids
  %finite = moe.make_finite %w : !weights
  moe.store %finite to %buffer : !weights to !moe.buffer<f32>
}
