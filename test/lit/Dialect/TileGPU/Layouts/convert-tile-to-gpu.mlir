// RUN: tegula-opt %s --split-input-file --convert-tile-to-gpu --verify-diagnostics=only-expected \
// RUN:   | FileCheck %s

// A layout can express the aligned slice, but not the other.
// CHECK-LABEL: func.func @views
// CHECK:         %[[ALIGNED:.*]] = tile.slice
// CHECK:         %[[BUFFER:.*]] = tgpu.local_alloc
// CHECK:         %[[SHIFTED:.*]] = tgpu.local_gather %[[BUFFER]]
// CHECK:         arith.addi %[[ALIGNED]], %[[SHIFTED]]
func.func @views() {
  %iota = tile.iota : tensor<64xi32>
  %aligned = tile.slice %iota axis 0 from 32 : tensor<64xi32> -> tensor<16xi32>
  %shifted = tile.slice %iota axis 0 from 3 : tensor<64xi32> -> tensor<16xi32>
  %sum = arith.addi %aligned, %shifted : tensor<16xi32>
  tile.print "" %sum : tensor<16xi32> {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @hopper
// CHECK:         %[[A:.*]] = tgpu.local_alloc {{.*}} axis 1, swizzle 128>
// CHECK:         %[[B:.*]] = tgpu.local_alloc {{.*}} axis 1, swizzle 128>
// CHECK:         tgpu.mma wgmma %[[A]], %[[B]]
func.func @hopper(%a: !tile.ptr<f16>, %b: !tile.ptr<f16>) {
  %c0 = arith.constant 0 : i32
  %end = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 64 : i64
  %lhs = tgpu.load %a[%pitch, %one] from[%c0, %c0] to[%end, %end] {axis = 1 : i32}
      : !tile.ptr<f16> -> tensor<64x64xf16>
  %rhs = tgpu.load %b[%pitch, %one] from[%c0, %c0] to[%end, %end] {axis = 1 : i32}
      : !tile.ptr<f16> -> tensor<64x64xf16>
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %product = tile.dot %lhs, %rhs, %zero ieee
      : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
  tile.print "" %product : tensor<64x64xf32> {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @few_rows_swap
// CHECK:         %[[TRANSPOSED:.*]] = tgpu.mma wgmma {{.*}} -> tensor<64x16xf32>
// CHECK:         tile.transpose %[[TRANSPOSED]]
func.func @few_rows_swap(%a: !tile.ptr<f16>, %b: !tile.ptr<f16>) {
  %c0 = arith.constant 0 : i32
  %end = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 64 : i64
  %lhs = tgpu.load %a[%pitch, %one] from[%c0, %c0] to[%end, %end] {axis = 1 : i32}
      : !tile.ptr<f16> -> tensor<16x64xf16>
  %rhs = tgpu.load %b[%pitch, %one] from[%c0, %c0] to[%end, %end] {axis = 1 : i32}
      : !tile.ptr<f16> -> tensor<64x64xf16>
  %zero = arith.constant dense<0.0> : tensor<16x64xf32>
  %product = tile.dot %lhs, %rhs, %zero ieee
      : tensor<16x64xf16>, tensor<64x64xf16> -> tensor<16x64xf32>
  tile.print "" %product : tensor<16x64xf32> {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @small_is_padded
// CHECK:         tgpu.mma mma_sync {{.*}} -> tensor<16x8xf32>
// CHECK:         tile.slice {{.*}} -> tensor<4x2xf32>
func.func @small_is_padded(%a: !tile.ptr<f16>, %b: !tile.ptr<f16>) {
  %c0 = arith.constant 0 : i32
  %end = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 64 : i64
  %lhs = tgpu.load %a[%pitch, %one] from[%c0, %c0] to[%end, %end] {axis = 1 : i32}
      : !tile.ptr<f16> -> tensor<4x64xf16>
  %rhs = tgpu.load %b[%pitch, %one] from[%c0, %c0] to[%end, %end] {axis = 1 : i32}
      : !tile.ptr<f16> -> tensor<64x2xf16>
  %zero = arith.constant dense<0.0> : tensor<4x2xf32>
  // expected-remark @below {{missed optimization: dot does not use WGMMA: M and N are both less than 64}}
  %product = tile.dot %lhs, %rhs, %zero ieee
      : tensor<4x64xf16>, tensor<64x2xf16> -> tensor<4x2xf32>
  tile.print "" %product : tensor<4x2xf32> {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @ampere_has_no_fp8
// CHECK:         tgpu.mma mma_sync {{.*}} : tensor<64x64xf16>, tensor<64x64xf16>
func.func @ampere_has_no_fp8(%a: !tile.ptr<f8E5M2>, %b: !tile.ptr<f8E5M2>)
    attributes {tgpu.capability = 80} {
  %c0 = arith.constant 0 : i32
  %end = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 64 : i64
  %lhs = tgpu.load %a[%pitch, %one] from[%c0, %c0] to[%end, %end] {axis = 1 : i32}
      : !tile.ptr<f8E5M2> -> tensor<64x64xf8E5M2>
  %rhs = tgpu.load %b[%pitch, %one] from[%c0, %c0] to[%end, %end] {axis = 1 : i32}
      : !tile.ptr<f8E5M2> -> tensor<64x64xf8E5M2>
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %product = tile.dot %lhs, %rhs, %zero ieee
      : tensor<64x64xf8E5M2>, tensor<64x64xf8E5M2> -> tensor<64x64xf32>
  tile.print "" %product : tensor<64x64xf32> {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @ieee
// CHECK:         scf.for
// CHECK:           tgpu.mma fma
func.func @ieee(%a: !tile.ptr<f32>, %b: !tile.ptr<f32>) {
  %c0 = arith.constant 0 : i32
  %end = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 64 : i64
  %lhs = tgpu.load %a[%pitch, %one] from[%c0, %c0] to[%end, %end] {axis = 1 : i32}
      : !tile.ptr<f32> -> tensor<64x64xf32>
  %rhs = tgpu.load %b[%pitch, %one] from[%c0, %c0] to[%end, %end] {axis = 1 : i32}
      : !tile.ptr<f32> -> tensor<64x64xf32>
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %product = tile.dot %lhs, %rhs, %zero ieee
      : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  tile.print "" %product : tensor<64x64xf32> {isSigned = array<i1: true>}
  return
}
