// RUN: tegula-opt %s --tgpu-optimize-thread-locality | FileCheck %s

// The first sum waits for the end of the loop. The second has a factor that might be infinite.
// CHECK-LABEL: func.func @sums
// CHECK:         scf.for {{.*}} -> (tensor<64xf32>, tensor<64x4xf32>)
// CHECK:           tile.reshape {{.*}} -> tensor<64x8x4x2xf32>
// CHECK:         tile.reduce {{.*}}tensor<64x4xf32>
!row = tensor<64xf32>
!sum = tensor<64x64xf32>
func.func @sums(%n: i32, %half: f16, %first_x: f32, %first_y: f32, %base: !tile.ptr<f32>) {
  %a = tile.splat %half : tensor<64x64xf16>
  %x = tile.splat %first_x : !row
  %y = tile.splat %first_y : !row
  %out = tile.splat %base : tensor<64x!tile.ptr<f32>>
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : !sum
  %totals:2 = scf.for %i = %c0 to %n step %c1 iter_args(%faded = %x, %scaled = %x) -> (!row, !row) : i32 {
    %p = tile.dot %a, %a, %zero : tensor<64x64xf16>, tensor<64x64xf16> -> !sum
    %top = arith.maxnumf %x, %y : !row
    %gap = arith.subf %x, %top : !row
    %fade = math.exp2 %gap : !row
    %first = tile.reduce %p axis 1 : (!sum) -> !row {
    ^bb0(%lhs: f32, %rhs: f32):
      %both = arith.addf %lhs, %rhs : f32
      tile.yield %both : f32
    }
    %second = tile.reduce %p axis 1 : (!sum) -> !row {
    ^bb0(%lhs: f32, %rhs: f32):
      %both = arith.addf %lhs, %rhs : f32
      tile.yield %both : f32
    }
    %less = arith.mulf %faded, %fade : !row
    %more = arith.mulf %scaled, %y : !row
    %next = arith.addf %less, %first : !row
    %other = arith.addf %more, %second : !row
    scf.yield %next, %other : !row, !row
  }
  %result = arith.addf %totals#0, %totals#1 : !row
  tile.store %out, %result : tensor<64x!tile.ptr<f32>>
  return
}
