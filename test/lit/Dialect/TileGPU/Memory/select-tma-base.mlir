// RUN: tegula-opt %s --split-input-file --tgpu-select-tma-base | FileCheck %s

// CHECK-LABEL: func.func @copy
// CHECK-SAME:    tgpu.tma_base_argument = 1
!channel = !tgpu.channel<!tgpu.memdesc<tensor<64xf32>, axis 0, swizzle 0>>
func.func @copy(%n: i32, %x: !tile.ptr<f32>, %stride: i64) {
  %channel = tgpu.channel tma 2 : !channel
  tgpu.async_copy %channel : !channel, %x[%stride] from[%n] to[%n] {vectorSize = 4 : i32} : !tile.ptr<f32>
  return
}

// -----

// The first pointer is null in the sample.
// CHECK-LABEL: func.func @null_pointer
// CHECK-SAME:    tgpu.tma_base_argument = 1
func.func @null_pointer(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %n: i32)
    attributes {tgpu.sample = array<i64: 1, 1, 1, 132, 0, 0, 0, 4096, 4096, 8192, 0, 0, 0>} {
  %one = arith.constant 1 : i64
  %values = tgpu.load %x[%one] from[%n] to[%n] {vectorSize = 4 : i32} : !tile.ptr<f32> -> tensor<64xf32>
  tgpu.store %values : tensor<64xf32>, %y[%one] from[%n] to[%n]
      {tmaBytes = 4096 : i32, vectorSize = 4 : i32} : !tile.ptr<f32>
  return
}

// -----

// CHECK-LABEL: func.func @no_tma
// CHECK-NOT:     tgpu.guards
// CHECK-NOT:     tgpu.tma_base_argument
func.func @no_tma(%x: !tile.ptr<f32>, %n: i32, %stride: i64) {
  %values = tgpu.load %x[%stride] from[%n] to[%n] {vectorSize = 4 : i32} : !tile.ptr<f32> -> tensor<64xf32>
  return
}
