// RUN: tegula-opt %s --split-input-file --tgpu-reverse-loops-for-locality --verify-diagnostics=only-expected \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @in_place
// CHECK:         scf.for
// CHECK:         scf.for %[[INDEX:[^ ]*]] =
// CHECK:           %[[REVERSED:.*]] = arith.subi %{{.*}}, %[[INDEX]]
// CHECK:           tile.offset %{{.*}}, %[[REVERSED]]
// CHECK:           tgpu.load {{.*}} cache cs
func.func @in_place(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %chunk = arith.constant 256 : i32
  %one = arith.constant 1 : i64
  %id = tile.program_id 0
  %start = arith.muli %id, %n : i32
  %row = tile.offset %x, %start : !tile.ptr<f32>, i32
  scf.for %i = %c0 to %n step %chunk : i32 {
    %pointers = tile.offset %row, %i : !tile.ptr<f32>, i32
    %part = tgpu.load %pointers[%one] from[%c0] to[%chunk] : !tile.ptr<f32> -> tensor<256xf32>
    tgpu.store %part : tensor<256xf32>, %y[%one] from[%c0] to[%chunk] : !tile.ptr<f32>
  }
  scf.for %i = %c0 to %n step %chunk : i32 {
    %pointers = tile.offset %row, %i : !tile.ptr<f32>, i32
    %part = tgpu.load %pointers[%one] from[%c0] to[%chunk] : !tile.ptr<f32> -> tensor<256xf32>
    tgpu.store %part : tensor<256xf32>, %pointers[%one] from[%c0] to[%chunk] : !tile.ptr<f32>
  }
  return
}

// -----

// Each iteration writes an element that the next one reads.
// CHECK-LABEL: func.func @overlapping
// CHECK-NOT:     arith.subi
func.func @overlapping(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %chunk = arith.constant 256 : i32
  %one = arith.constant 1 : i64
  %id = tile.program_id 0
  %start = arith.muli %id, %n : i32
  %row = tile.offset %x, %start : !tile.ptr<f32>, i32
  scf.for %i = %c0 to %n step %chunk : i32 {
    %pointers = tile.offset %row, %i : !tile.ptr<f32>, i32
    %part = tgpu.load %pointers[%one] from[%c0] to[%chunk] : !tile.ptr<f32> -> tensor<256xf32>
    tgpu.store %part : tensor<256xf32>, %y[%one] from[%c0] to[%chunk] : !tile.ptr<f32>
  }
  // expected-remark @below {{missed optimization: loop reads a row again but is not reversed}}
  scf.for %i = %c0 to %n step %chunk : i32 {
    %pointers = tile.offset %row, %i : !tile.ptr<f32>, i32
    %part = tgpu.load %pointers[%one] from[%c0] to[%chunk] : !tile.ptr<f32> -> tensor<256xf32>
    %next = tile.offset %pointers, %one : !tile.ptr<f32>, i64
    tgpu.store %part : tensor<256xf32>, %next[%one] from[%c0] to[%chunk] : !tile.ptr<f32>
  }
  return
}
