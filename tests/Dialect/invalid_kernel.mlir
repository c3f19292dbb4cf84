// RUN: moe-opt %s --split-input-file --verify-diagnostics

moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %layout = moe.layout "a.cuh" "A" {comment = ""} : !moe.opaque<"A">
  moe.call early "a.cuh" "allowed" over %layout () {comment = ""} : (!moe.opaque<"A">) -> ()
  // expected-error @+1 {{may touch global memory before the wait}}
  moe.call "a.cuh" "unmarked" over %layout () {comment = ""} : (!moe.opaque<"A">) -> ()
  moe.pdl_wait
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %layout = moe.layout "a.cuh" "A" {comment = ""} : !moe.opaque<"A">
  // expected-error @+1 {{may touch global memory before the wait}}
  moe.for_each %layout : !moe.opaque<"A"> {
  ^bb0(%turn: !moe.opaque<"turn">):
    moe.call "a.cuh" "f" over %layout () {comment = ""} : (!moe.opaque<"A">) -> ()
  }
  moe.pdl_wait
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %bias = moe.argument "bias" : !moe.buffer<f32>
  // expected-error @+1 {{expects parent op to be one of 'moe.router, moe.reweigh'}}
  %table = moe.load_table %bias : !moe.per_expert<8>
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  // expected-error @+1 {{needs an integer, a bool or a string for each name}}
  %layout = moe.layout "a.cuh" "A"<Width = 0.5> {comment = ""} : !moe.opaque<"A">
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %layout = moe.layout "a.cuh" "A" {comment = ""} : !moe.opaque<"A">
  %tile = moe.call "a.cuh" "f" over %layout () {comment = ""} : (!moe.opaque<"A">) -> !moe.opaque<"tile">
  // expected-error @+1 {{must be over a layout or a formula}}
  moe.call "a.cuh" "g" over %tile () {comment = ""} : (!moe.opaque<"tile">) -> ()
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %layout = moe.layout "a.cuh" "A" {comment = ""} : !moe.opaque<"A">
  // expected-error @+1 {{needs an access for each input}}
  "moe.call"(%layout, %rows) <{header = "a.cuh", function = "f", names = [], constants = [], access = array<i8>,
                               comment = ""}> : (!moe.opaque<"A">, i64) -> ()
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %layout = moe.layout "a.cuh" "A" {comment = ""} : !moe.opaque<"A">
  // expected-error @+1 {{needs a body that takes one opaque element}}
  moe.for_each %layout : !moe.opaque<"A"> {
  ^bb0(%row: i64):
  }
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  // expected-error @+1 {{needs a function of one f32 for each input}}
  %formula = moe.formula ["g", "u", "limit"] : !moe.opaque<"formula"> {
  ^bb0(%g: f32, %u: f32):
    moe.yield %g
  }
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %layout = moe.layout "a.cuh" "A" {comment = ""} : !moe.opaque<"A">
  moe.for_each %layout : !moe.opaque<"A"> {
  ^bb0(%turn: !moe.opaque<"turn">):
    // expected-error @+1 {{may touch global memory before the wait}}
    moe.call "a.cuh" "f" over %layout () {comment = ""} : (!moe.opaque<"A">) -> ()
    moe.pdl_wait
  }
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %layout = moe.layout "a.cuh" "A" {comment = ""} : !moe.opaque<"A">
  moe.for_each %layout : !moe.opaque<"A"> {
  ^bb0(%turn: !moe.opaque<"turn">):
    moe.pdl_wait
    moe.call "a.cuh" "allowed" over %layout () {comment = ""} : (!moe.opaque<"A">) -> ()
  }
  // expected-error @+1 {{may touch global memory before the wait}}
  moe.call "a.cuh" "f" over %layout () {comment = ""} : (!moe.opaque<"A">) -> ()
}
