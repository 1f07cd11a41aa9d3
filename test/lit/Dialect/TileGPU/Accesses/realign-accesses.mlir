// RUN: tegula-opt %s --split-input-file --tgpu-realign-accesses --verify-diagnostics=only-expected \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @odd_width
// CHECK:         tile.pointer_cast
// CHECK:         tgpu.load {{.*}} from[%[[SHIFT:[0-9]+]]] {{.*}}partialHead, partialTail, vectorSize = 4
// CHECK:         tgpu.store {{.*}} from[%[[SHIFT]]] {{.*}}partialHead, partialTail, vectorSize = 4
func.func @odd_width(%x: !tile.ptr<f32>, %n: i32)
    attributes {tgpu.sample = array<i64: 9, 1, 1, 132, 4096, 4096, 99999, 1001, 0, 0>} {
  %c0 = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %id = tile.program_id 0
  %start = arith.muli %id, %n : i32
  %row = tile.offset %x, %start : !tile.ptr<f32>, i32
  %values = tgpu.load %row[%one] from[%c0] to[%n] : !tile.ptr<f32> -> tensor<1024xf32>
  tgpu.store %values : tensor<1024xf32>, %row[%one] from[%c0] to[%n] : !tile.ptr<f32>
  return
}

// -----

// CHECK-LABEL: func.func @last_vector_in_use
// CHECK-NOT:     partialHead
func.func @last_vector_in_use(%x: !tile.ptr<f32>, %n: i32)
    attributes {tgpu.sample = array<i64: 9, 1, 1, 132, 4096, 4096, 99999, 1023, 0, 0>} {
  %c0 = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %id = tile.program_id 0
  %start = arith.muli %id, %n : i32
  %row = tile.offset %x, %start : !tile.ptr<f32>, i32
  // expected-remark @below {{missed optimization: unaligned access is not realigned: the masks do not exclude}}
  %values = tgpu.load %row[%one] from[%c0] to[%n] : !tile.ptr<f32> -> tensor<1024xf32>
  tgpu.store %values : tensor<1024xf32>, %row[%one] from[%c0] to[%n] : !tile.ptr<f32>
  return
}

// -----

// CHECK-LABEL: func.func @ordered_sum
// CHECK:         %[[ROW:.*]] = tgpu.load {{.*}}partialHead
// CHECK:         %[[RESTORED:.*]] = tgpu.rotate %[[ROW]]
// CHECK:         tile.reduce %[[RESTORED]]
func.func @ordered_sum(%x: !tile.ptr<f32>, %n: i32)
    attributes {tgpu.sample = array<i64: 9, 1, 1, 132, 4096, 4096, 99999, 1001, 0, 0>} {
  %c0 = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %id = tile.program_id 0
  %start = arith.muli %id, %n : i32
  %row = tile.offset %x, %start : !tile.ptr<f32>, i32
  %values = tgpu.load %row[%one] from[%c0] to[%n] : !tile.ptr<f32> -> tensor<1024xf32>
  %total = tile.reduce %values axis 0 : (tensor<1024xf32>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  tile.print "" %total : f32 {isSigned = array<i1: true>}
  return
}
