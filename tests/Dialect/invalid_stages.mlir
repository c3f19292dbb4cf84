// RUN: moe-opt %s --split-input-file --verify-diagnostics --allow-unregistered-dialect

moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  // expected-error @+1 {{needs a function of one f32}}
  %s = moe.score %z : !moe.per_expert<8> {
  ^bb0(%x: f32, %y: f32):
    moe.yield %x
  }
}

// -----
moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  // expected-error @+1 {{must end in moe.yield}}
  %s = moe.score %z : !moe.per_expert<8> {
  ^bb0(%x: f32):
    "unknown.end"() : () -> ()
  }
}

// -----
moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  %s = moe.score %z : !moe.per_expert<8> {
  ^bb0(%x: f32):
    // expected-error @+1 {{cannot be part of a score}}
    %y = math.sin %x : f32
    moe.yield %y
  }
}

// -----
moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  // expected-error @+1 {{needs groups that divide the experts}}
  %kept = moe.keep_groups %z keep 1 of 3 by top 1 : !moe.per_expert<8> -> !moe.mask<8>
}

// -----
moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  // expected-error @+1 {{keeps more groups than there are}}
  %kept = moe.keep_groups %z keep 3 of 2 by top 1 : !moe.per_expert<8> -> !moe.mask<8>
}

// -----
moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  // expected-error @+1 {{must choose from 1 to 8 experts}}
  %ids, %keys = moe.top_k %z : !moe.per_expert<8> -> !moe.columns<0, i32>
}

// -----
moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  %kept = moe.keep_groups %z keep 1 of 4 by top 1 : !moe.per_expert<8> -> !moe.mask<8>
  // expected-error @+1 {{must choose from 1 to 2 experts}}
  %ids, %keys = moe.top_k %z among %kept : !moe.per_expert<8> -> !moe.columns<3, i32>
}

// -----
moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  %ids, %keys = moe.top_k %z : !moe.per_expert<8> -> !moe.columns<2, i32>
  // expected-error @+1 {{needs an epsilon that is finite and not negative}}
  %w = moe.renormalize %keys epsilon -1.0 : !moe.columns<2, f32>
}

// -----
moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  %ids, %keys = moe.top_k %z : !moe.per_expert<8> -> !moe.columns<2, i32>
  // expected-error @+1 {{must store weights as floats and ids as integers}}
  moe.store %ids to %buffer : !moe.columns<2, i32> to !moe.buffer<f32>
}

// -----
moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  %ids, %keys = moe.top_k %z : !moe.per_expert<8> -> !moe.columns<2, i32>
  // expected-error @+1 {{must add at least one column}}
  %all = moe.append_ids %ids from 8 : !moe.columns<2, i32> -> !moe.columns<2, i32>
}

// -----
moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  %weight = moe.argument "weight" default 1.0 : f32
  %ids, %keys = moe.top_k %z : !moe.per_expert<8> -> !moe.columns<2, i32>
  // expected-error @+1 {{must add at least one column}}
  %all = moe.append_weights %keys with %weight : !moe.columns<2, f32> -> !moe.columns<1, f32>
}

// -----
moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  %s = moe.score %z : !moe.per_expert<8> {
  ^bb0(%x: f32):
    // expected-error @+1 {{cannot be part of a score}}
    %infinity = arith.constant 0x7F800000 : f32
    moe.yield %infinity
  }
}

// -----
moe.router "r" experts 8 {
  %buffer = moe.argument "buffer" : !moe.buffer<f32>
  %z = moe.load_table %buffer : !moe.per_expert<8>
  %s = moe.score %z : !moe.per_expert<8> {
  ^bb0(%x: f32):
    // expected-error @+1 {{cannot be part of a score}}
    %wide = arith.constant 1.0 : f64
    moe.yield %x
  }
}
