// RUN: moe-opt %s --split-input-file --verify-diagnostics --moe-to-emitc | FileCheck %s

!row = !moe.per_expert<8>
!ids = !moe.columns<2, i32>
!weights = !moe.columns<2, f32>

// Each stage becomes its own call, in order.
// CHECK: emitc.func @route_score(
// CHECK: moe::softplus
// CHECK: moe::fast_sqrt
// CHECK: emitc.func @route(
// CHECK-SAME: __launch_bounds__(128)
// CHECK: moe::Layout</*Experts=*/8, /*Lanes=*/32, /*Width=*/1, /*RowsPerBlock=*/4>
// CHECK: moe::pdl_wait
// CHECK: moe::load_logits
// CHECK: moe::top_k_warp{{.*}}"/*K=*/2"{{.*}}"moe::LowBits::OftenZero"
// CHECK: moe::score{{.*}}"route_score"
// CHECK: moe::renormalize{{.*}}0.5F
// CHECK: moe::store
// CHECK-NOT: moe.router
moe.router "route" experts 8
    schedule <method = warp, lanes = 32, rows_per_block = 4, vector = 1, buckets = 0, late_trigger = false> {
  %rows = moe.argument "rows" : i64
  %logits = moe.argument "logits" : !moe.buffer<bf16>
  %stride = moe.argument "row_stride" : i64
  %weights = moe.argument "weights" : !moe.buffer<f32>
  moe.pdl_wait
  %z = moe.load_logits %logits stride %stride : !moe.buffer<bf16> -> !row
  %ids, %keys = moe.top_k %z : !row -> !ids
  %s = moe.score %keys : !weights {
  ^bb0(%x: f32):
    %soft = moe.softplus %x
    %y = math.sqrt %soft : f32
    moe.yield %y
  }
  %w = moe.renormalize %s epsilon 0.5 : !weights
  moe.store %w to %weights : !weights to !moe.buffer<f32>
}

// -----
// The schedule picks the selection.
// CHECK: moe::Layout</*Experts=*/64, /*Lanes=*/4, /*Width=*/2, /*RowsPerBlock=*/8>
// CHECK: moe::top_k_scan{{.*}}"/*K=*/3"{{.*}}"/*Narrow=*/true"
// CHECK: moe::top_k_filter{{.*}}"/*K=*/3"{{.*}}"moe::LowBits::Any"{{.*}}"/*Buckets=*/8"
moe.router "route" experts 64
    schedule <method = filter, lanes = 4, rows_per_block = 8, vector = 2, buckets = 8, late_trigger = false> {
  %rows = moe.argument "rows" : i64
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<64>
  %shared = moe.share %z : !moe.per_expert<64>
  %scanned:2 = moe.top_k narrow %z : !moe.per_expert<64> -> !moe.columns<3, i32>
  %filtered:2 = moe.top_k %z shared %shared : !moe.per_expert<64> -> !moe.columns<3, i32>
}

// -----
// expected-error @+1 {{has no schedule; run moe-schedule first}}
moe.router "route" experts 8 {
  %rows = moe.argument "rows" : i64
}
