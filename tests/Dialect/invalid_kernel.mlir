// RUN: moe-opt %s --split-input-file --verify-diagnostics

moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %matrix = moe.argument "gate_weights" : !moe.buffer<bf16>
  %allowed = moe.load_gate_weights %matrix {constant} : (!moe.buffer<bf16>) -> !moe.gate_weights
  // expected-error @+1 {{touches global memory before the wait}}
  %weights = moe.load_gate_weights %matrix : (!moe.buffer<bf16>) -> !moe.gate_weights
  moe.pdl_wait
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %valid = moe.argument "valid_rows" : !moe.buffer<i32>
  // expected-error @+1 {{touches global memory before the wait}}
  moe.each_turn %rows valid %valid {
  ^bb0(%turn: !moe.turn):
  }
  moe.pdl_wait
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %bias = moe.argument "bias" : !moe.buffer<f32>
  // expected-error @+1 {{must be in a router}}
  %table = moe.load_table %bias : !moe.per_expert<8>
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  // expected-error @+1 {{failed to satisfy constraint}}
  moe.sort_layout [8, 2]
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %valid = moe.argument "valid_rows" : !moe.buffer<i32>
  // expected-error @+1 {{needs a body that takes one turn}}
  moe.each_turn %rows valid %valid {
  ^bb0(%row: i64):
  }
}

// -----
moe.kernel "k" threads 32 {
  %rows = moe.argument "rows" : i64
  %valid = moe.argument "valid_rows" : !moe.buffer<i32>
  %input = moe.argument "input" : !moe.buffer<f32>
  %limit = moe.argument "limit" : f32
  moe.each_turn %rows valid %valid {
  ^bb0(%turn: !moe.turn):
    %operands = moe.load_operands %turn, %input, %rows : (!moe.turn, !moe.buffer<f32>, i64) -> !moe.operands
    // expected-error @+1 {{needs a function of g, u and each constant}}
    %results = moe.apply %operands with(%limit) {
    ^bb0(%g: f32, %u: f32):
      moe.yield %g
    }
  }
}
