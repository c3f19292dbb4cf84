// RUN: moe-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{needs a name that is an identifier}}
moe.router "a b" experts 8 {
  %rows = moe.argument "rows" : i64
}

// -----
// expected-error @+1 {{has more than 4096 experts}}
moe.router "r" experts 4097 {
  %rows = moe.argument "rows" : i64
}

// -----
moe.router "r" experts 8 {
  // expected-error @+1 {{is not a stage of a router}}
  %one = arith.constant 1 : i32
}

// -----
moe.router "r" experts 8 {
  %bias = moe.argument "bias" : !moe.buffer<f32>
  // expected-error @+1 {{must have the router's 8 experts}}
  %table = moe.load_table %bias : !moe.per_expert<4>
}

// -----
// expected-error @+1 {{needs an argument named rows}}
moe.router "r" experts 8 {
  %scale = moe.argument "scale" : f32
}

// -----
moe.router "r" experts 8 {
  // expected-error @+1 {{needs a name that is an identifier and is its own}}
  %first = moe.argument "1st" : i64
}

// -----
moe.router "r" experts 8 {
  %rows = moe.argument "rows" : i64
  // expected-error @+1 {{needs a name that is an identifier and is its own}}
  %again = moe.argument "rows" : i64
}

// -----
// expected-error @+1 {{has a trigger but no wait}}
moe.router "r" experts 8 {
  %rows = moe.argument "rows" : i64
  moe.pdl_trigger
}

// -----
moe.router "r" experts 8 {
  %rows = moe.argument "rows" : i64
  %bias = moe.argument "bias" : !moe.buffer<f32>
  %allowed = moe.load_table constant %bias : !moe.per_expert<8>
  // expected-error @+1 {{may touch global memory before the wait}}
  %table = moe.load_table %bias : !moe.per_expert<8>
  moe.pdl_wait
}

// -----
// expected-error @+1 {{expects parent op to be one of 'moe.router}}
moe.pdl_wait
