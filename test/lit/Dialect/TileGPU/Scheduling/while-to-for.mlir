// RUN: tegula-opt %s --split-input-file --tgpu-while-to-for --canonicalize | FileCheck %s

// CHECK-LABEL: func.func @scalar_condition
// CHECK:         %[[COUNT:.*]]:2 = scf.while
// CHECK-NOT:       tile.dot
// CHECK:         %[[SUM:.*]]:2 = scf.for %{{.*}} to %[[COUNT]]#1
// CHECK-NEXT:      tile.dot
// CHECK:         tile.print "" %[[SUM]]#1
!tile = tensor<16x16xf32>
func.func @scalar_condition(%first: i32, %n: i32) {
  %one = arith.constant dense<1.0> : !tile
  %results:2 = scf.while (%i = %first, %acc = %one) : (i32, !tile) -> (i32, !tile) {
    %continues = arith.cmpi slt, %i, %n : i32
    scf.condition(%continues) %i, %acc : i32, !tile
  } do {
  ^bb0(%i: i32, %acc: !tile):
    %next = tile.dot %one, %one, %acc : !tile, !tile -> !tile
    %doubled = arith.addi %i, %i : i32
    scf.yield %doubled, %next : i32, !tile
  }
  tile.print "" %results#1 : !tile {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @condition_reads_memory
// CHECK-NOT:     scf.for
!tile = tensor<16x16xf32>
func.func @condition_reads_memory(%flag: !tile.ptr<i32>, %n: i32) {
  %one = arith.constant dense<1.0> : !tile
  %sum = scf.while (%acc = %one) : (!tile) -> !tile {
    %value = tile.load %flag : !tile.ptr<i32>
    %continues = arith.cmpi slt, %value, %n : i32
    scf.condition(%continues) %acc : !tile
  } do {
  ^bb0(%acc: !tile):
    %next = tile.dot %one, %one, %acc : !tile, !tile -> !tile
    scf.yield %next : !tile
  }
  tile.print "" %sum : !tile {isSigned = array<i1: true>}
  return
}
