// RUN: tegula-opt %s --split-input-file --tgpu-raise-accesses --tgpu-deduplicate-broadcast-loads --canonicalize | FileCheck %s

// CHECK-LABEL: func.func @each_eight_times
// CHECK:         tgpu.load %{{.*}}[%c1_i64] {{.*}} : !tile.ptr<i32> -> tensor<8xi32>
// CHECK:         tile.broadcast {{.*}} -> tensor<8x8xi32>
func.func @each_eight_times(%x: !tile.ptr<i32>) {
  %iota = tile.iota : tensor<64xi32>
  %eight = arith.constant dense<8> : tensor<64xi32>
  %words = arith.divsi %iota, %eight : tensor<64xi32>
  %base = tile.splat %x : tensor<64x!tile.ptr<i32>>
  %from = tile.offset %base, %words : tensor<64x!tile.ptr<i32>>, tensor<64xi32>
  %to = tile.offset %base, %iota : tensor<64x!tile.ptr<i32>>, tensor<64xi32>
  %values = tile.load %from : tensor<64x!tile.ptr<i32>>
  tile.store %to, %values : tensor<64x!tile.ptr<i32>>
  return
}

// -----

// CHECK-LABEL: func.func @volatile
// CHECK:         tgpu.load {{.*}} -> tensor<64xi32>
func.func @volatile(%x: !tile.ptr<i32>) {
  %base = tile.splat %x : tensor<64x!tile.ptr<i32>>
  %values = tile.load %base {isVolatile} : tensor<64x!tile.ptr<i32>>
  return
}
