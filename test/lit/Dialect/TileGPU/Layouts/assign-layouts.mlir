// RUN: tegula-opt %s --split-input-file --tgpu-coalesce --tgpu-assign-layouts --verify-diagnostics=only-expected \
// RUN:   | FileCheck %s

// Indices are rematerialized in the layout that uses them.
// CHECK:       #[[VECTORS:.*]] = #tgpu.layout<4, 8, 16, 32, 64, 128, 256>
// CHECK-LABEL: func.func @elementwise
// CHECK-NOT:     tgpu.convert_layout
// CHECK:         arith.addi {{.*}} : tensor<1024xi32, #[[VECTORS]]>
// CHECK-NOT:     tgpu.convert_layout
func.func @elementwise(%x: !tile.ptr<i32>, %stride: i64, %n: i32) {
  %iota = tile.iota : tensor<1024xi32>
  %values = tgpu.load %x[%stride] from[%n] to[%n] {vectorSize = 4 : i32} : !tile.ptr<i32> -> tensor<1024xi32>
  %sums = arith.addi %values, %iota : tensor<1024xi32>
  tgpu.store %sums : tensor<1024xi32>, %x[%stride] from[%n] to[%n] {vectorSize = 4 : i32} : !tile.ptr<i32>
  return
}

// -----

// CHECK-LABEL: func.func @transpose
// CHECK:         tgpu.load
// CHECK:         tgpu.convert_layout
// CHECK-NOT:     tgpu.convert_layout
// CHECK:         tgpu.store
!tile = tensor<128x128xf16>
func.func @transpose(%x: !tile.ptr<f16>, %stride: i64, %n: i32) {
  %tile = tgpu.load %x[%stride, %stride] from[%n, %n] to[%n, %n] {axis = 1 : i32, vectorSize = 8 : i32}
      : !tile.ptr<f16> -> !tile
  %transposed = tile.transpose %tile [1, 0] : !tile -> !tile
  tgpu.store %transposed : !tile, %x[%stride, %stride] from[%n, %n] to[%n, %n]
      {axis = 1 : i32, vectorSize = 8 : i32} : !tile.ptr<f16>
  return
}

// -----

// One MMA's result is the next one's left operand without a conversion, also across iterations.
// CHECK:       #[[FRAGMENT:.*]] = #tgpu.layout<2, 4, 64, 128, 256, 1024, 2048>
// CHECK-LABEL: func.func @chained
// CHECK:         scf.for {{.*}} -> (tensor<64x64xf32, #[[FRAGMENT]]>)
// CHECK-NOT:     tgpu.convert_layout
!tile = tensor<64x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!sum = tensor<64x64xf32>
func.func @chained(%first: i32, %n: i32, %step: i32) {
  %zero = arith.constant dense<0.0> : !sum
  %ones = arith.constant dense<1.0> : !tile
  %b = tgpu.local_alloc %ones : !tile -> !buffer
  %sum = scf.for %i = %first to %n step %step iter_args(%acc = %zero) -> !sum : i32 {
    %a = arith.truncf %acc : !sum to !tile
    %next = tgpu.mma wgmma %a, %b, %zero : !tile, !buffer -> !sum
    scf.yield %next : !sum
  }
  tile.print "" %sum : !sum {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @not_vectorized
func.func @not_vectorized(%x: !tile.ptr<i32>, %stride: i64, %n: i32) {
  %one = arith.constant 1 : i64
  // expected-remark @below {{missed optimization: access is not vectorized: its elements are not known to be contiguous}}
  %values = tgpu.load %x[%stride] from[%n] to[%n] : !tile.ptr<i32> -> tensor<1024xi32>
  // expected-remark @below {{missed optimization: access is not vectorized: its address, a stride or a bound is unaligned}}
  tgpu.store %values : tensor<1024xi32>, %x[%one] from[%n] to[%n] : !tile.ptr<i32>
  return
}
