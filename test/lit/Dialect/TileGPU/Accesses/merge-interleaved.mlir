// RUN: tegula-opt %s --split-input-file --tgpu-merge-interleaved --canonicalize --verify-diagnostics=only-expected \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @swap_pairs
// CHECK:         tgpu.load %{{.*}}[%c1_i64] {{.*}} vectorSize = 4 : i32} {{.*}} -> tensor<128xf32>
// CHECK-NOT:     tgpu.load
// CHECK:         tgpu.store %{{.*}} : tensor<128xf32>, %{{.*}}[%c1_i64]
// CHECK-NOT:     tgpu.store
func.func @swap_pairs(%x: !tile.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i64
  %next = tile.offset %x, %one : !tile.ptr<f32>, i64
  %even = tgpu.load %x[%two] from[%c0] to[%n] : !tile.ptr<f32> -> tensor<64xf32>
  %odd = tgpu.load %next[%two] from[%c0] to[%n] : !tile.ptr<f32> -> tensor<64xf32>
  tgpu.store %even : tensor<64xf32>, %next[%two] from[%c0] to[%n] : !tile.ptr<f32>
  tgpu.store %odd : tensor<64xf32>, %x[%two] from[%c0] to[%n] : !tile.ptr<f32>
  return
}

// -----

// CHECK-LABEL: func.func @store_between
// CHECK-COUNT-2: tgpu.load {{.*}} -> tensor<64xf32>
func.func @store_between(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i64
  %next = tile.offset %x, %one : !tile.ptr<f32>, i64
  // expected-remark @below {{missed optimization: interleaved accesses are not merged: an op between them}}
  %even = tgpu.load %x[%two] from[%c0] to[%n] : !tile.ptr<f32> -> tensor<64xf32>
  tgpu.store %even : tensor<64xf32>, %x[%one] from[%c0] to[%n] : !tile.ptr<f32>
  %odd = tgpu.load %next[%two] from[%c0] to[%n] : !tile.ptr<f32> -> tensor<64xf32>
  tgpu.store %odd : tensor<64xf32>, %y[%one] from[%c0] to[%n] : !tile.ptr<f32>
  return
}
