// RUN: tegula-opt %s --tgpu-prefetch | FileCheck %s

// CHECK-LABEL: func.func @two_slices
// CHECK:         tgpu.async_wait
// CHECK:         %[[FIRST:.*]] = tgpu.local_load {{.*}} -> tensor<64x16xf16>
// CHECK:         scf.for {{.*}} %[[CARRIED:[a-z0-9]+]] = %[[FIRST]]
// CHECK:           %[[SECOND:.*]] = tgpu.local_load %{{.*}} at %c16_i32
// CHECK:           %[[HALF:.*]] = tgpu.mma mma_sync %[[CARRIED]]
// CHECK:           tgpu.async_wait
// CHECK:           %[[NEXT:.*]] = tgpu.local_load
// CHECK:           tgpu.mma mma_sync %[[SECOND]], %{{.*}}, %[[HALF]]
// CHECK:           scf.yield {{.*}} %[[NEXT]]
!left = tensor<64x32xf16>
!right = tensor<32x64xf16>
!buffer = !tgpu.memdesc<!left, axis 1, swizzle 64>
!channel = !tgpu.channel<!buffer>
!sum = tensor<64x64xf32>
func.func @two_slices(%first: i32, %n: i32, %step: i32) {
  %zero = arith.constant dense<0.0> : !sum
  %b = arith.constant dense<1.0> : !right
  %channel = tgpu.channel cp_async_group 3 : !channel
  scf.for %k = %first to %n step %step iter_args(%acc = %zero) -> !sum : i32 {
    tgpu.async_wait 1 %channel : !channel
    %buffer = tgpu.consumer_wait %channel : !channel
    %a = tgpu.local_load %buffer : !buffer -> !left
    %next = tgpu.mma mma_sync %a, %b, %acc : !left, !right -> !sum
    scf.yield %next : !sum
  }
  return
}
