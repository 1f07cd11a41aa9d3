// RUN: tegula-opt %s --split-input-file --tgpu-modulo-to-mask --canonicalize --verify-diagnostics=only-expected \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @store_is_masked
// CHECK-NOT:     arith.remsi
// CHECK:         tile.load %{{.*}} if
func.func @store_is_masked(%x: !tile.ptr<f32>, %n: i32) {
  %rows = tile.iota : tensor<64xi32>
  %limit = tile.splat %n : tensor<64xi32>
  %modulo = arith.remsi %rows, %limit : tensor<64xi32>
  %in_bounds = arith.cmpi slt, %rows, %limit : tensor<64xi32>
  %base = tile.splat %x : tensor<64x!tile.ptr<f32>>
  %from = tile.offset %base, %modulo : tensor<64x!tile.ptr<f32>>, tensor<64xi32>
  %to = tile.offset %base, %rows : tensor<64x!tile.ptr<f32>>, tensor<64xi32>
  %values = tile.load %from : tensor<64x!tile.ptr<f32>>
  tile.store %to, %values if %in_bounds : tensor<64x!tile.ptr<f32>>
  return
}

// -----

// CHECK-LABEL: func.func @store_has_another_bound
// CHECK:         arith.remsi
func.func @store_has_another_bound(%x: !tile.ptr<f32>, %n: i32, %m: i32) {
  %rows = tile.iota : tensor<64xi32>
  %limit = tile.splat %n : tensor<64xi32>
  %other = tile.splat %m : tensor<64xi32>
  // expected-remark @below {{missed optimization: modulo indexing is not replaced by a mask}}
  %modulo = arith.remsi %rows, %limit : tensor<64xi32>
  %in_bounds = arith.cmpi slt, %rows, %other : tensor<64xi32>
  %base = tile.splat %x : tensor<64x!tile.ptr<f32>>
  %from = tile.offset %base, %modulo : tensor<64x!tile.ptr<f32>>, tensor<64xi32>
  %to = tile.offset %base, %rows : tensor<64x!tile.ptr<f32>>, tensor<64xi32>
  %values = tile.load %from : tensor<64x!tile.ptr<f32>>
  tile.store %to, %values if %in_bounds : tensor<64x!tile.ptr<f32>>
  return
}

// -----

// CHECK-LABEL: func.func @scan_mixes_indices
// CHECK:         arith.remsi
func.func @scan_mixes_indices(%x: !tile.ptr<f32>, %n: i32) {
  %rows = tile.iota : tensor<64xi32>
  %limit = tile.splat %n : tensor<64xi32>
  %modulo = arith.remsi %rows, %limit : tensor<64xi32>
  %in_bounds = arith.cmpi slt, %rows, %limit : tensor<64xi32>
  %base = tile.splat %x : tensor<64x!tile.ptr<f32>>
  %from = tile.offset %base, %modulo : tensor<64x!tile.ptr<f32>>, tensor<64xi32>
  %values = tile.load %from : tensor<64x!tile.ptr<f32>>
  %sums = tile.scan %values axis 0 {reverse} : (tensor<64xf32>) -> tensor<64xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  tile.store %from, %sums if %in_bounds : tensor<64x!tile.ptr<f32>>
  return
}
