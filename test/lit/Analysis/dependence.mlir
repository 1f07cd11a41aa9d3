// RUN: tegula-opt %s --split-input-file --tgpu-test-dependence --verify-diagnostics

!chunk = tensor<256xf32>
func.func @chunks(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %n: i32) {
  %one = arith.constant 1 : i64
  %c0 = arith.constant 0 : i32
  %c128 = arith.constant 128 : i32
  %c256 = arith.constant 256 : i32
  %zeros = arith.constant dense<0.0> : !chunk
  // Each chunk is updated in place.
  // expected-remark @below {{iterations are independent}}
  scf.for %i = %c0 to %n step %c256 : i32 {
    %pointer = tile.offset %x, %i : !tile.ptr<f32>, i32
    %values = tgpu.load %pointer[%one] from[%c0] to[%c256] : !tile.ptr<f32> -> !chunk
    tgpu.store %values : !chunk, %pointer[%one] from[%c0] to[%c256] : !tile.ptr<f32>
  } {test.query}
  // The chunks overlap.
  // expected-remark @below {{iterations are dependent}}
  scf.for %i = %c0 to %n step %c128 : i32 {
    %pointer = tile.offset %x, %i : !tile.ptr<f32>, i32
    tgpu.store %zeros : !chunk, %pointer[%one] from[%c0] to[%c256] : !tile.ptr<f32>
  } {test.query}
  // Every iteration reads the chunk that the first one writes.
  // expected-remark @below {{iterations are dependent}}
  scf.for %i = %c0 to %n step %c256 : i32 {
    %pointer = tile.offset %x, %i : !tile.ptr<f32>, i32
    %values = tgpu.load %x[%one] from[%c0] to[%c256] : !tile.ptr<f32> -> !chunk
    tgpu.store %values : !chunk, %pointer[%one] from[%c0] to[%c256] : !tile.ptr<f32>
  } {test.query}
  // Every iteration reads another array.
  // expected-remark @below {{iterations are independent}}
  scf.for %i = %c0 to %n step %c256 : i32 {
    %pointer = tile.offset %x, %i : !tile.ptr<f32>, i32
    %values = tgpu.load %y[%one] from[%c0] to[%c256] : !tile.ptr<f32> -> !chunk
    tgpu.store %values : !chunk, %pointer[%one] from[%c0] to[%c256] : !tile.ptr<f32>
  } {test.query}
  return
}
