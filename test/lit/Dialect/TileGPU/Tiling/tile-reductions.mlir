// RUN: tegula-opt %s --split-input-file --tgpu-tile-reductions --verify-diagnostics=only-expected \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @center
// CHECK-NOT:     tensor<131072x
// CHECK:         %[[PARTIALS:.*]] = scf.for
// CHECK:           tgpu.load
// CHECK:           arith.maxnumf {{.*}} : tensor
// CHECK:         tile.reduce %[[PARTIALS]]
// CHECK:         scf.for
// CHECK:           tgpu.load
// CHECK:           arith.subf
// CHECK:           tgpu.store
// CHECK-NOT:     tensor<131072x
func.func @center(%x: !tile.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %row = tgpu.load %x[%one] from[%c0] to[%n] : !tile.ptr<f32> -> tensor<131072xf32>
  %maximum = tile.reduce %row axis 0 : (tensor<131072xf32>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %larger = arith.maxnumf %a, %b : f32
    tile.yield %larger : f32
  }
  %maxima = tile.splat %maximum : tensor<131072xf32>
  %centered = arith.subf %row, %maxima : tensor<131072xf32>
  tgpu.store %centered : tensor<131072xf32>, %x[%one] from[%c0] to[%n] : !tile.ptr<f32>
  return
}

// -----

// A chunk's store would change what the next chunk loads.
// CHECK-LABEL: func.func @shift
// CHECK-NOT:     scf.for
// expected-remark @below {{missed optimization: a tile of 131072 elements is not strip-mined: a store may change}}
func.func @shift(%x: !tile.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %next = tile.offset %x, %one : !tile.ptr<f32>, i64
  %row = tgpu.load %x[%one] from[%c0] to[%n] : !tile.ptr<f32> -> tensor<131072xf32>
  tgpu.store %row : tensor<131072xf32>, %next[%one] from[%c0] to[%n] : !tile.ptr<f32>
  return
}
