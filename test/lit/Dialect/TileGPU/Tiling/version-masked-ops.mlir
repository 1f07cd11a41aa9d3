// RUN: tegula-opt %s --split-input-file --tgpu-version-masked-ops --verify-diagnostics=only-expected \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @affine
// CHECK:         %[[SCORES:.*]] = tile.dot
// CHECK:         scf.if
// CHECK-NEXT:      scf.yield %[[SCORES]]
// CHECK-NEXT:    else
// CHECK:           arith.cmpi slt, {{.*}} : tensor
// CHECK:           arith.select
!indices = tensor<64x64xi32>
!tile = tensor<64x64xf32>
func.func @affine(%first: i32, %n: i32, %step: i32) {
  %iota = tile.iota : tensor<64xi32>
  %row_vector = tile.expand_dims %iota axis 0 : tensor<64xi32> -> tensor<1x64xi32>
  %columns = tile.broadcast %row_vector : tensor<1x64xi32> -> !indices
  %limit = tile.splat %n : !indices
  %minus_infinity = arith.constant dense<0xFF800000> : !tile
  %sum = scf.for %i = %first to %n step %step iter_args(%acc = %minus_infinity) -> !tile : i32 {
    %scores = tile.dot %acc, %acc, %acc tf32 : !tile, !tile -> !tile
    %start = tile.splat %i : !indices
    %keys = arith.addi %start, %columns : !indices
    %in_bounds = arith.cmpi slt, %keys, %limit : !indices
    %masked = arith.select %in_bounds, %scores, %minus_infinity : tensor<64x64xi1>, !tile
    scf.yield %masked : !tile
  }
  tile.print "" %sum : !tile {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @not_affine
// CHECK-NOT:     scf.if
!indices = tensor<64x64xi32>
!tile = tensor<64x64xf32>
func.func @not_affine(%first: i32, %n: i32, %step: i32) {
  %iota = tile.iota : tensor<64xi32>
  %row_vector = tile.expand_dims %iota axis 0 : tensor<64xi32> -> tensor<1x64xi32>
  %columns = tile.broadcast %row_vector : tensor<1x64xi32> -> !indices
  %limit = tile.splat %n : !indices
  %minus_infinity = arith.constant dense<0xFF800000> : !tile
  %sum = scf.for %i = %first to %n step %step iter_args(%acc = %minus_infinity) -> !tile : i32 {
    %scores = tile.dot %acc, %acc, %acc tf32 : !tile, !tile -> !tile
    %start = tile.splat %i : !indices
    %keys = arith.xori %start, %columns : !indices
    %in_bounds = arith.cmpi slt, %keys, %limit : !indices
    // expected-remark @below {{missed optimization: mask is applied in every iteration}}
    %masked = arith.select %in_bounds, %scores, %minus_infinity : tensor<64x64xi1>, !tile
    scf.yield %masked : !tile
  }
  tile.print "" %sum : !tile {isSigned = array<i1: true>}
  return
}
