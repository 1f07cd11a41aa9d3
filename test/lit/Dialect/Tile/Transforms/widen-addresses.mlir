// RUN: tegula-opt %s --tile-widen-addresses --canonicalize --cse | FileCheck %s

!pointers = tensor<8x!tile.ptr<i32>>

// The offset and the mask widen; the stored value keeps its 32 bits.
// CHECK-LABEL: @fill
// CHECK: arith.muli %{{.*}}, %c8_i64 : i64
// CHECK: %[[AT:.*]] = arith.addi {{.*}} : tensor<8xi64>
// CHECK: %[[MASK:.*]] = arith.cmpi slt, %[[AT]], %{{.*}} : tensor<8xi64>
// CHECK: %[[TO:.*]] = tile.offset %{{.*}}, %[[AT]]
// CHECK: %[[VALUE:.*]] = arith.trunci %[[AT]]
// CHECK: tile.store %[[TO]], %[[VALUE]] if %[[MASK]]
func.func @fill(%p: !tile.ptr<i32>, %n: i64) {
  %eight = arith.constant 8 : i32
  %id = tile.program_id 0
  %start = arith.muli %id, %eight : i32
  %starts = tile.splat %start : tensor<8xi32>
  %iota = tile.iota : tensor<8xi32>
  %pointers = arith.addi %starts, %iota : tensor<8xi32>
  %extended = arith.extsi %pointers : tensor<8xi32> to tensor<8xi64>
  %end = tile.splat %n : tensor<8xi64>
  %mask = arith.cmpi slt, %extended, %end : tensor<8xi64>
  %base = tile.splat %p : !pointers
  %to = tile.offset %base, %pointers : !pointers, tensor<8xi32>
  tile.store %to, %pointers if %mask : !pointers
  return
}

// CHECK-LABEL: @hashes_wrap
// CHECK: %[[HASH:.*]] = arith.muli %arg1, %c1103515245_i32 : i32
// CHECK: %[[WIDE:.*]] = arith.extsi %[[HASH]]
// CHECK: arith.remsi %[[WIDE]], %{{.*}} : i64
// CHECK: arith.addi {{.*}} overflow<nsw> : i64
// CHECK: arith.cmpi ult, %[[HASH]], %arg2 : i32
func.func @hashes_wrap(%p: !tile.ptr<i32>, %key: i32, %n: i32) -> i32 {
  %multiplier = arith.constant 1103515245 : i32
  %hash = arith.muli %key, %multiplier : i32
  %0 = arith.remsi %hash, %n : i32
  %1 = arith.andi %hash, %n : i32
  %2 = arith.addi %0, %1 : i32
  %pointers = tile.offset %p, %2 : !tile.ptr<i32>, i32
  %mask = arith.cmpi ult, %hash, %n : i32
  %x = tile.load %pointers if %mask : !tile.ptr<i32>
  return %x : i32
}

// CHECK-LABEL: @dividend
// CHECK: %[[INDEX:.*]] = arith.muli {{.*}} : i64
// CHECK: arith.remsi %[[INDEX]], %{{.*}} : i64
func.func @dividend(%p: !tile.ptr<i32>, %stride: i32, %n: i32) -> !tile.ptr<i32> {
  %id = tile.program_id 0
  %index = arith.muli %id, %stride : i32
  %column = arith.remsi %index, %n : i32
  %pointer = tile.offset %p, %column : !tile.ptr<i32>, i32
  return %pointer : !tile.ptr<i32>
}

// CHECK-LABEL: @for_loop
// CHECK: %[[END:.*]] = arith.muli {{.*}} : i64
// CHECK: scf.for %{{.*}} to %[[END]] {{.*}} -> (i64, i32) : i64
func.func @for_loop(%p: !tile.ptr<i32>, %n: i32) -> i32 {
  %end = arith.muli %n, %n : i32
  %0:2 = scf.for %i = %n to %end step %n iter_args(%row = %n, %sum = %n) -> (i32, i32) : i32 {
    %offset = arith.addi %row, %i : i32
    %pointers = tile.offset %p, %offset : !tile.ptr<i32>, i32
    %x = tile.load %pointers : !tile.ptr<i32>
    %next = arith.addi %row, %n : i32
    %total = arith.addi %sum, %x : i32
    scf.yield %next, %total : i32, i32
  }
  return %0#1 : i32
}

// The loop's condition bounds the address, though it is no mask.
// CHECK-LABEL: @while_loop
// CHECK: %[[END:.*]] = arith.muli {{.*}} : i64
// CHECK: scf.while {{.*}} : (i64) -> i64
// CHECK: arith.cmpi slt, %{{.*}}, %[[END]] : i64
// CHECK: scf.if %{{.*}} -> (i64)
func.func @while_loop(%p: !tile.ptr<i32>, %n: i32, %skips: i1) {
  %end = arith.muli %n, %n : i32
  %0 = scf.while (%i = %n) : (i32) -> i32 {
    %more = arith.cmpi slt, %i, %end : i32
    scf.condition(%more) %i : i32
  } do {
  ^bb0(%i: i32):
    %pointers = tile.offset %p, %i : !tile.ptr<i32>, i32
    %next = scf.if %skips -> i32 {
      %far = arith.addi %i, %n : i32
      scf.yield %far : i32
    } else {
      %stored = tile.load %pointers {isVolatile} : !tile.ptr<i32>
      scf.yield %stored : i32
    }
    scf.yield %next : i32
  }
  return
}
