// RUN: tegula-opt %s --split-input-file --tgpu-contract-fma | FileCheck %s

// CHECK-LABEL: func.func @difference
// CHECK-SAME:    (%[[A:.*]]: f32, %[[B:.*]]: f32, %[[C:.*]]: f32)
// CHECK-NEXT:    %[[NEGATED:.*]] = arith.negf %[[B]]
// CHECK-NEXT:    math.fma %[[A]], %[[NEGATED]], %[[C]]
func.func @difference(%a: f32, %b: f32, %c: f32) {
  %product = arith.mulf %a, %b : f32
  %result = arith.subf %c, %product : f32
  tile.print "" %result : f32 {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @product_with_another_use
// CHECK-NOT:     math.fma
func.func @product_with_another_use(%a: f32, %b: f32, %c: f32) {
  %product = arith.mulf %a, %b : f32
  %sum = arith.addf %product, %c : f32
  %result = arith.divf %sum, %product : f32
  tile.print "" %result : f32 {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @extremum
// CHECK-NOT:     math.fma
func.func @extremum(%a: f32, %b: f32, %scale: f32) {
  %maximum = arith.maxnumf %a, %b : f32
  %scaled_maximum = arith.mulf %maximum, %scale : f32
  %scaled = arith.mulf %a, %scale : f32
  %result = arith.subf %scaled, %scaled_maximum : f32
  tile.print "" %result : f32 {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @exponent
// CHECK-NOT:     math.fma
func.func @exponent(%a: f32, %b: f32, %c: f32) {
  %product = arith.mulf %a, %b : f32
  %difference = arith.subf %product, %c : f32
  %result = math.exp2 %difference : f32
  tile.print "" %result : f32 {isSigned = array<i1: true>}
  return
}
