// RUN: tegula-opt %s --split-input-file --tgpu-raise-accesses --canonicalize --cse | FileCheck %s

// Without a sample, pointers are aligned and integers are 1024.
// CHECK-LABEL: func.func @matrix
// CHECK-SAME:    (%[[X:.*]]: !tile.ptr<f16>, %[[PITCH:.*]]: i32, %[[N:[^:]*]]: i32)
// CHECK-SAME:    tgpu.guards
// CHECK-DAG:     %[[DOWN:.*]] = arith.extsi %[[PITCH]]
// CHECK-DAG:     %[[ROWS:.*]] = arith.maxsi %[[N]], %c0_i32
// CHECK:         tgpu.store {{.*}} %[[X]][%[[DOWN]], %c1_i64]
// CHECK-SAME:      from[%c0_i32, %c0_i32] to[%[[ROWS]], %c32_i32] {axis = 1 : i32, vectorSize = 8 : i32}
func.func @matrix(%x: !tile.ptr<f16>, %pitch: i32, %n: i32) {
  %iota = tile.iota : tensor<32xi32>
  %column_vector = tile.expand_dims %iota axis 1 : tensor<32xi32> -> tensor<32x1xi32>
  %row_vector = tile.expand_dims %iota axis 0 : tensor<32xi32> -> tensor<1x32xi32>
  %rows = tile.broadcast %column_vector : tensor<32x1xi32> -> tensor<32x32xi32>
  %columns = tile.broadcast %row_vector : tensor<1x32xi32> -> tensor<32x32xi32>
  %pitches = tile.splat %pitch : tensor<32x32xi32>
  %starts = arith.muli %rows, %pitches : tensor<32x32xi32>
  %offsets = arith.addi %starts, %columns : tensor<32x32xi32>
  %base = tile.splat %x : tensor<32x32x!tile.ptr<f16>>
  %pointers = tile.offset %base, %offsets : tensor<32x32x!tile.ptr<f16>>, tensor<32x32xi32>
  %limit = tile.splat %n : tensor<32x32xi32>
  %in_bounds = arith.cmpi sgt, %limit, %rows : tensor<32x32xi32>
  %ones = arith.constant dense<1.0> : tensor<32x32xf16>
  tile.store %pointers, %ones if %in_bounds : tensor<32x32x!tile.ptr<f16>>
  return
}

// -----

// The pointer is aligned to 8 bytes, and the bound may fall anywhere.
// CHECK-LABEL: func.func @half_aligned
// CHECK:         tgpu.atomic {{.*}}partialTail, vectorSize = 2 : i32
func.func @half_aligned(%x: !tile.ptr<f32>, %n: i32)
    attributes {tgpu.sample = array<i64: 1, 1, 1, 132, 4104, 4096, 8192, 64, 0, 0>} {
  %iota = tile.iota : tensor<64xi32>
  %base = tile.splat %x : tensor<64x!tile.ptr<f32>>
  %pointers = tile.offset %base, %iota : tensor<64x!tile.ptr<f32>>, tensor<64xi32>
  %limit = tile.splat %n : tensor<64xi32>
  %in_bounds = arith.cmpi slt, %iota, %limit : tensor<64xi32>
  %ones = arith.constant dense<1.0> : tensor<64xf32>
  %old = tile.atomic add relaxed gpu %pointers, %ones if %in_bounds : tensor<64x!tile.ptr<f32>>
  return
}

// -----

// CHECK-LABEL: func.func @advancing_pointers
// CHECK:         scf.for {{.*}} -> (i64)
// CHECK:           tgpu.store {{.*}}[%c1_i64] {{.*}}vectorSize = 4 : i32} : !tile.ptr<i32>
func.func @advancing_pointers(%x: !tile.ptr<i32>, %first: i32, %n: i32, %step: i32) {
  %iota = tile.iota : tensor<64xi32>
  %increment = arith.constant dense<64> : tensor<64xi32>
  %base = tile.splat %x : tensor<64x!tile.ptr<i32>>
  %start = tile.offset %base, %iota : tensor<64x!tile.ptr<i32>>, tensor<64xi32>
  scf.for %i = %first to %n step %step iter_args(%pointers = %start) -> tensor<64x!tile.ptr<i32>> : i32 {
    tile.store %pointers, %iota : tensor<64x!tile.ptr<i32>>
    %next = tile.offset %pointers, %increment : tensor<64x!tile.ptr<i32>>, tensor<64xi32>
    scf.yield %next : tensor<64x!tile.ptr<i32>>
  }
  return
}

// -----

// What is not affine stays a tile.
// CHECK-LABEL: func.func @scattered
// CHECK:         tgpu.store {{.*}}[%c0_i64] {{.*}} if %{{.*}} : tensor<64xi1>
// CHECK-NOT:       vectorSize
// CHECK-SAME:      : tensor<64x!tile.ptr<i32>>
func.func @scattered(%x: !tile.ptr<i32>) {
  %iota = tile.iota : tensor<64xi32>
  %base = tile.splat %x : tensor<64x!tile.ptr<i32>>
  %table = tile.offset %base, %iota : tensor<64x!tile.ptr<i32>>, tensor<64xi32>
  %indices = tile.load %table : tensor<64x!tile.ptr<i32>>
  %differs = arith.cmpi ne, %indices, %iota : tensor<64xi32>
  %pointers = tile.offset %base, %indices : tensor<64x!tile.ptr<i32>>, tensor<64xi32>
  tile.store %pointers, %iota if %differs : tensor<64x!tile.ptr<i32>>
  return
}
