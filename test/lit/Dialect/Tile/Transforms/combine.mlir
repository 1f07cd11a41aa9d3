// RUN: tegula-opt %s --tile-combine | FileCheck %s

!half = tensor<16x16xf16>
!byte = tensor<16x16xf8E4M3FN>
!sum = tensor<16x16xf32>

// CHECK-LABEL: @dot_plus_add
// CHECK-NEXT: %[[LATE:.*]] = arith.mulf
// CHECK-NEXT: %[[DOT:.*]] = tile.dot %arg0, %arg0, %[[LATE]]
// CHECK-NEXT: return %[[DOT]]
func.func @dot_plus_add(%a: !half, %x: !sum) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %0 = tile.dot %a, %a, %zero : !half, !half -> !sum
  %late = arith.mulf %x, %x : !sum
  %1 = arith.addf %0, %late : !sum
  return %1 : !sum
}

// CHECK-LABEL: @integer_dot
// CHECK-NEXT: tile.dot %arg0, %arg0, %arg1
// CHECK-NEXT: return
func.func @integer_dot(%a: tensor<8x8xi8>, %x: tensor<8x8xi32>) -> tensor<8x8xi32> {
  %zero = arith.constant dense<0> : tensor<8x8xi32>
  %0 = tile.dot %a, %a, %zero : tensor<8x8xi8>, tensor<8x8xi8> -> tensor<8x8xi32>
  %1 = arith.addi %x, %0 : tensor<8x8xi32>
  return %1 : tensor<8x8xi32>
}

// FP8 operands, an accumulator that is in use, and a product that is needed twice.
// CHECK-LABEL: @additions_that_stay
// CHECK-COUNT-3: arith.addf
func.func @additions_that_stay(%a: !half, %b: !byte, %x: !sum) -> (!sum, !sum) {
  %zero = arith.constant dense<0.0> : !sum
  %0 = tile.dot %b, %b, %zero : !byte, !byte -> !sum
  %1 = arith.addf %x, %0 : !sum
  %2 = tile.dot %a, %a, %x : !half, !half -> !sum
  %3 = arith.addf %1, %2 : !sum
  %4 = tile.dot %a, %a, %zero : !half, !half -> !sum
  %5 = arith.addf %3, %4 : !sum
  return %4, %5 : !sum, !sum
}

// CHECK-LABEL: @exact_offsets
// CHECK: %[[SUM:.*]] = arith.addi %arg1, %arg1 : i64
// CHECK-NEXT: %[[P:.*]] = tile.offset %arg0, %[[SUM]]
// CHECK-NEXT: tile.offset %[[P]], %c6_i32
// CHECK-NEXT: return
func.func @exact_offsets(%p: !tile.ptr<f32>, %n: i64) -> !tile.ptr<f32> {
  %three = arith.constant 3 : i32
  %0 = tile.offset %p, %n : !tile.ptr<f32>, i64
  %1 = tile.offset %0, %n : !tile.ptr<f32>, i64
  %2 = tile.offset %1, %three : !tile.ptr<f32>, i32
  %3 = tile.offset %2, %three : !tile.ptr<f32>, i32
  return %3 : !tile.ptr<f32>
}

// CHECK-LABEL: @offsets_that_could_wrap
// CHECK-COUNT-4: tile.offset
func.func @offsets_that_could_wrap(%p: !tile.ptr<f32>, %n: i32) -> !tile.ptr<f32> {
  %large = arith.constant 2000000000 : i32
  %0 = tile.offset %p, %n : !tile.ptr<f32>, i32
  %1 = tile.offset %0, %n : !tile.ptr<f32>, i32
  %2 = tile.offset %1, %large : !tile.ptr<f32>, i32
  %3 = tile.offset %2, %large : !tile.ptr<f32>, i32
  return %3 : !tile.ptr<f32>
}

// CHECK-LABEL: @select_into_load
// CHECK-NEXT: %[[X:.*]] = tile.load %arg0 if %arg1 else %arg2
// CHECK-NEXT: return %[[X]]
func.func @select_into_load(%p: !tile.ptr<f32>, %mask: i1, %fill: f32) -> f32 {
  %0 = tile.load %p if %mask : !tile.ptr<f32>
  %1 = arith.select %mask, %0, %fill : f32
  return %1 : f32
}

// Another condition, and a fill that comes after the load.
// CHECK-LABEL: @selections_that_stay
// CHECK-COUNT-2: arith.select
func.func @selections_that_stay(%p: !tile.ptr<f32>, %mask: i1, %other: i1, %fill: f32) -> f32 {
  %0 = tile.load %p if %mask : !tile.ptr<f32>
  %1 = tile.load %p if %mask : !tile.ptr<f32>
  %2 = arith.select %other, %0, %fill : f32
  %3 = arith.select %mask, %1, %2 : f32
  return %3 : f32
}

// CHECK-LABEL: @work_on_splats
// CHECK: %[[LESS:.*]] = arith.cmpi slt, %arg0, %c5_i32 : i32
// CHECK-NEXT: tile.splat %[[LESS]] : tensor<8xi1, "layout">
func.func @work_on_splats(%n: i32) -> tensor<8xi1, "layout"> {
  %five = arith.constant dense<5> : tensor<8xi32, "layout">
  %0 = tile.splat %n : tensor<8xi32, "layout">
  %1 = arith.cmpi slt, %0, %five : tensor<8xi32, "layout">
  return %1 : tensor<8xi1, "layout">
}

// CHECK-LABEL: @repeated_steps
// CHECK: %[[STEPS:.*]] = arith.muli %arg1, %c3_i64
// CHECK-NEXT: %[[SUM:.*]] = arith.addi %arg0, %[[STEPS]]
// CHECK-NEXT: return %[[SUM]]
func.func @repeated_steps(%x: i64, %step: i64) -> i64 {
  %0 = arith.addi %x, %step : i64
  %1 = arith.addi %0, %step : i64
  %2 = arith.addi %1, %step : i64
  return %2 : i64
}
