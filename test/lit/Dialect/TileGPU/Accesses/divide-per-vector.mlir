// RUN: tegula-opt %s --split-input-file --tgpu-divide-per-vector | FileCheck %s

// CHECK-LABEL: func.func @aligned_divisor
// CHECK:         tile.slice {{.*}} -> tensor<32x1xi32>
// CHECK:         %[[FIRST:.*]] = tile.reshape {{.*}} tensor<32x8xi32> -> tensor<256xi32>
// CHECK:         %[[QUOTIENT:.*]] = arith.divui %[[FIRST]]
// CHECK:         tgpu.store %[[QUOTIENT]]
func.func @aligned_divisor(%x: !tile.ptr<i32>) {
  %c0 = arith.constant 0 : i32
  %end = arith.constant 256 : i32
  %one = arith.constant 1 : i64
  %divisor = arith.constant dense<24> : tensor<256xi32>
  %iota = tile.iota : tensor<256xi32>
  %quotient = arith.divsi %iota, %divisor : tensor<256xi32>
  tgpu.store %quotient : tensor<256xi32>, %x[%one] from[%c0] to[%end] : !tile.ptr<i32>
  return
}

// -----

// CHECK-LABEL: func.func @odd_divisor
// CHECK-NOT:     tile.slice
func.func @odd_divisor(%x: !tile.ptr<i32>) {
  %c0 = arith.constant 0 : i32
  %end = arith.constant 256 : i32
  %one = arith.constant 1 : i64
  %divisor = arith.constant dense<49> : tensor<256xi32>
  %iota = tile.iota : tensor<256xi32>
  %remainder = arith.remsi %iota, %divisor : tensor<256xi32>
  tgpu.store %remainder : tensor<256xi32>, %x[%one] from[%c0] to[%end] : !tile.ptr<i32>
  return
}
