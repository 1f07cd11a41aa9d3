// RUN: tegula-opt %s --split-input-file --tgpu-test-split-legality --verify-diagnostics

func.func @carried_values(%x: !tile.ptr<f32>, %value: f32, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  // expected-remark @below {{split-K is legal}}
  %total:2 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %value, %pointer = %x)
      -> (f32, !tile.ptr<f32>) : i32 {
    %term = tgpu.load %pointer[] from[] to[] : !tile.ptr<f32> -> f32
    %next_sum = arith.addf %sum, %term : f32
    %next_pointer = tile.offset %pointer, %c1 : !tile.ptr<f32>, i32
    scf.yield %next_sum, %next_pointer : f32, !tile.ptr<f32>
  } {test.query}
  // expected-remark @below {{split-K is illegal: it carries a value that is not a sum}}
  %power = scf.for %i = %c0 to %n step %c1 iter_args(%partial = %value) -> f32 : i32 {
    %next = arith.mulf %partial, %value : f32
    scf.yield %next : f32
  } {test.query}
  tgpu.store %total#0 : f32, %x[] from[] to[] : !tile.ptr<f32>
  return
}

// -----

func.func @context(%x: !tile.ptr<i32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %count = tgpu.load %x[] from[] to[] : !tile.ptr<i32> -> i32
  // expected-remark @below {{split-K is illegal: its length is not known at launch}}
  scf.for %i = %c0 to %count step %c1 : i32 {
    // expected-remark @below {{split-K is illegal: it is not at the top of the kernel}}
    scf.for %j = %c0 to %n step %c1 : i32 {
    } {test.query}
  } {test.query}
  tgpu.store %n : i32, %x[] from[] to[] : !tile.ptr<i32>
  // expected-remark @below {{split-K is illegal: the program has effects before its end}}
  scf.for %i = %c0 to %n step %c1 : i32 {
  } {test.query}
  return
}
