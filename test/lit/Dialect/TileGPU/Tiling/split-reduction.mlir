// RUN: tegula-opt %s --tgpu-raise-accesses --canonicalize --tgpu-chunk-reductions --tgpu-plan --tgpu-split-reduction | FileCheck %s

// The sample is one program on 132 processors, and 4096 turns.
// CHECK-LABEL: func.func @rows
// CHECK-SAME:    split_k = 6
// CHECK:         %[[RANK:.*]] = arith.remui
// CHECK:         %[[PART:.*]] = scf.for
// CHECK:         %[[TOTAL:.*]] = arith.addf %[[PART]]
// CHECK:         %[[SUM:.*]] = tgpu.cluster_reduce %[[TOTAL]]
// CHECK:         scf.if
// CHECK-NEXT:      tgpu.store %[[SUM]]
func.func @rows(%x: !tile.ptr<f32>, %turns: i32)
    attributes {tgpu.sample = array<i64: 1, 1, 1, 132, 4096, 4096, 99999999, 4096, 0, 0>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<256xf32>
  %lanes = tile.iota : tensor<256xi32>
  %base = tile.splat %x : tensor<256x!tile.ptr<f32>>
  %at = tile.offset %base, %lanes : tensor<256x!tile.ptr<f32>>, tensor<256xi32>
  %sum = scf.for %i = %c0 to %turns step %c1 iter_args(%so_far = %zero) -> tensor<256xf32> : i32 {
    %step = tile.splat %i : tensor<256xi32>
    %row = tile.offset %at, %step : tensor<256x!tile.ptr<f32>>, tensor<256xi32>
    %term = tile.load %row : tensor<256x!tile.ptr<f32>>
    %next = arith.addf %so_far, %term : tensor<256xf32>
    scf.yield %next : tensor<256xf32>
  }
  tile.store %at, %sum : tensor<256x!tile.ptr<f32>>
  return
}
