// RUN: tegula-opt %s --tgpu-raise-accesses --canonicalize --tgpu-chunk-reductions | FileCheck %s

// The sample has 4096 iterations. Its 1000 programs fill the GPU, which must not matter.
// CHECK-LABEL: func.func @rows
// CHECK:         %[[SUM:.*]] = scf.for {{.*}} iter_args(%[[TOTAL:.*]] = %{{.*}})
// CHECK:           %[[PART:.*]] = scf.for
// CHECK:           arith.addf %[[PART]], %[[TOTAL]]
// CHECK:         tgpu.chunk_count
// CHECK:         tgpu.store %[[SUM]]
func.func @rows(%x: !tile.ptr<f32>, %trip_count: i32)
    attributes {tgpu.sample = array<i64: 1000, 1, 1, 132, 4096, 4096, 99999999, 4096, 0, 0>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<256xf32>
  %lanes = tile.iota : tensor<256xi32>
  %base = tile.splat %x : tensor<256x!tile.ptr<f32>>
  %pointers = tile.offset %base, %lanes : tensor<256x!tile.ptr<f32>>, tensor<256xi32>
  %sum = scf.for %i = %c0 to %trip_count step %c1 iter_args(%acc = %zero) -> tensor<256xf32> : i32 {
    %step = tile.splat %i : tensor<256xi32>
    %row = tile.offset %pointers, %step : tensor<256x!tile.ptr<f32>>, tensor<256xi32>
    %term = tile.load %row : tensor<256x!tile.ptr<f32>>
    %next = arith.addf %acc, %term : tensor<256xf32>
    scf.yield %next : tensor<256xf32>
  }
  tile.store %pointers, %sum : tensor<256x!tile.ptr<f32>>
  return
}
