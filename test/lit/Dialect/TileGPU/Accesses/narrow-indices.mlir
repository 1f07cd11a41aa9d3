// RUN: tegula-opt %s --tgpu-narrow-indices --canonicalize --verify-diagnostics=only-expected \
// RUN:   | FileCheck %s

// A sample lists the grid, the SM count, then each argument with the ends of its storage.
// CHECK-LABEL: func.func @largest_that_fits
// CHECK-SAME:    ["less", ["grid", 0], 2097153]
// CHECK:         %[[INDEX:.*]] = arith.muli {{.*}} overflow<nsw> : i32
// CHECK:         arith.remsi %[[INDEX]], %arg0 : i32
func.func @largest_that_fits(%n: i32)
    attributes {tgpu.sample = array<i64: 2097152, 1, 1, 132, 24, 0, 0>} {
  %block = arith.constant 1024 : i64
  %id = tile.program_id 0
  %wide_id = arith.extsi %id : i32 to i64
  %wide_n = arith.extsi %n : i32 to i64
  %index = arith.muli %wide_id, %block : i64
  %column = arith.remsi %index, %wide_n : i64
  tile.print "" %column : i64 {isSigned = array<i1: true>}
  return
}

// CHECK-LABEL: func.func @one_more_program
// CHECK:         %[[INDEX:.*]] = arith.muli {{.*}} : i64
// CHECK:         arith.remsi %[[INDEX]], %{{.*}} : i64
func.func @one_more_program(%n: i32)
    attributes {tgpu.sample = array<i64: 2097153, 1, 1, 132, 24, 0, 0>} {
  %block = arith.constant 1024 : i64
  %id = tile.program_id 0
  %wide_id = arith.extsi %id : i32 to i64
  %wide_n = arith.extsi %n : i32 to i64
  %index = arith.muli %wide_id, %block : i64
  %column = arith.remsi %index, %wide_n : i64
  tile.print "" %column : i64 {isSigned = array<i1: true>}
  return
}

// The launch does not bound a loaded value, so only the distance is computed in 64 bits.
// CHECK-LABEL: func.func @loaded_bound
// CHECK-NOT:     tgpu.guards
// CHECK:         arith.subi {{.*}} : i64
// CHECK:         arith.cmpi slt, {{.*}} : tensor<64xi32>
func.func @loaded_bound(%p: !tile.ptr<i32>, %n: i32) {
  %start = tile.load %p : !tile.ptr<i32>
  %wide_start = arith.extsi %start : i32 to i64
  %wide_n = arith.extsi %n : i32 to i64
  %iota = tile.iota : tensor<64xi32>
  %lanes = arith.extsi %iota : tensor<64xi32> to tensor<64xi64>
  %starts = tile.splat %wide_start : tensor<64xi64>
  %limits = tile.splat %wide_n : tensor<64xi64>
  %indices = arith.addi %starts, %lanes : tensor<64xi64>
  %mask = arith.cmpi slt, %indices, %limits : tensor<64xi64>
  tile.assert %mask, "" : tensor<64xi1>
  return
}

// CHECK-LABEL: func.func @loaded_dividend
// CHECK:         arith.divsi {{.*}} : tensor<64xi64>
func.func @loaded_dividend(%p: !tile.ptr<i64>) {
  %pointers = tile.splat %p : tensor<64x!tile.ptr<i64>>
  %values = tile.load %pointers : tensor<64x!tile.ptr<i64>>
  %three = arith.constant dense<3> : tensor<64xi64>
  // expected-remark @below {{missed optimization: division stays in 64 bits}}
  %quotients = arith.divsi %values, %three : tensor<64xi64>
  tile.store %pointers, %quotients : tensor<64x!tile.ptr<i64>>
  return
}
