// RUN: tegula-opt %s --split-input-file --tgpu-promote-to-shared-memory | FileCheck %s

// CHECK-LABEL: func.func @two_sweeps
// CHECK:         %[[KEPT:.*]] = tgpu.channel cp_async_group
// CHECK:         tgpu.async_copy %[[KEPT]]
// CHECK:         scf.for
// CHECK:           tgpu.async_wait
// CHECK:           tgpu.consumer_wait %[[KEPT]] at
// CHECK:         scf.for
// CHECK:           tgpu.consumer_wait %[[KEPT]] at
// CHECK:           else
// CHECK-NEXT:      tgpu.load
!chunk = tensor<4096xf32>
func.func @two_sweeps(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %n: i32) attributes {tgpu.sample =
    array<i64: 1024, 1, 1, 132, 256, 256, 999999, 1048576, 1048576, 1999999, 32768, 0, 0>} {
  %c0 = arith.constant 0 : i32
  %chunk = arith.constant 4096 : i32
  %one = arith.constant 1 : i64
  %id = tile.program_id 0
  %start = arith.muli %id, %n : i32
  %row = tile.offset %x, %start : !tile.ptr<f32>, i32
  scf.for %i = %c0 to %n step %chunk : i32 {
    %at = tile.offset %row, %i : !tile.ptr<f32>, i32
    %part = tgpu.load %at[%one] from[%c0] to[%chunk] {vectorSize = 4 : i32} : !tile.ptr<f32> -> !chunk
    tgpu.store %part : !chunk, %y[%one] from[%c0] to[%chunk] : !tile.ptr<f32>
  }
  scf.for %i = %c0 to %n step %chunk : i32 {
    %at = tile.offset %row, %i : !tile.ptr<f32>, i32
    %part = tgpu.load %at[%one] from[%c0] to[%chunk] {vectorSize = 4 : i32} : !tile.ptr<f32> -> !chunk
    tgpu.store %part : !chunk, %at[%one] from[%c0] to[%chunk] : !tile.ptr<f32>
  }
  return
}

// -----

// CHECK-LABEL: func.func @first_sweep_changes_the_row
// CHECK-NOT:     tgpu.channel
!chunk = tensor<4096xf32>
func.func @first_sweep_changes_the_row(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %n: i32) attributes {tgpu.sample =
    array<i64: 1024, 1, 1, 132, 256, 256, 999999, 1048576, 1048576, 1999999, 32768, 0, 0>} {
  %c0 = arith.constant 0 : i32
  %chunk = arith.constant 4096 : i32
  %one = arith.constant 1 : i64
  %id = tile.program_id 0
  %start = arith.muli %id, %n : i32
  %row = tile.offset %x, %start : !tile.ptr<f32>, i32
  scf.for %i = %c0 to %n step %chunk : i32 {
    %at = tile.offset %row, %i : !tile.ptr<f32>, i32
    %part = tgpu.load %at[%one] from[%c0] to[%chunk] {vectorSize = 4 : i32} : !tile.ptr<f32> -> !chunk
    tgpu.store %part : !chunk, %at[%one] from[%c0] to[%chunk] : !tile.ptr<f32>
  }
  scf.for %i = %c0 to %n step %chunk : i32 {
    %at = tile.offset %row, %i : !tile.ptr<f32>, i32
    %part = tgpu.load %at[%one] from[%c0] to[%chunk] {vectorSize = 4 : i32} : !tile.ptr<f32> -> !chunk
    tgpu.store %part : !chunk, %at[%one] from[%c0] to[%chunk] : !tile.ptr<f32>
  }
  return
}
