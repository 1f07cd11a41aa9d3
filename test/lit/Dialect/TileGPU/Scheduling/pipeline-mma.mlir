// RUN: tegula-opt %s --split-input-file --tgpu-pipeline-mma | FileCheck %s
// RUN: tegula-opt %s --split-input-file --tgpu-pipeline-mma=expand=false | FileCheck %s --check-prefix=SCHEDULE

// The second WGMMA is in stage 1, and is issued before the first one's result is used.
// SCHEDULE-LABEL: func.func @chained
// SCHEDULE:         tgpu.mma {{.*}}#tgpu.schedule<order = 1>
// SCHEDULE:         arith.truncf {{.*}}#tgpu.schedule<order = 5>
// SCHEDULE:         tgpu.consumer_wait {{.*}}#tgpu.schedule<stage = 1, order = 3>
// SCHEDULE:         tgpu.mma {{.*}}#tgpu.schedule<stage = 1, order = 4>
// SCHEDULE:         tgpu.consumer_release {{.*}}#tgpu.schedule<stage = 1, order = 6>
// CHECK-LABEL: func.func @chained
// CHECK:         scf.if
// CHECK:           %[[FIRST:.*]] = arith.truncf
// CHECK:           %[[LOOP:.*]]:2 = scf.for {{.*}} %[[WEIGHTS:[a-z0-9]+]] = %[[FIRST]])
// CHECK:             %[[SCORES:.*]] = tgpu.mma wgmma
// CHECK:             tgpu.mma wgmma %[[WEIGHTS]]
// CHECK:             arith.truncf %[[SCORES]]
// CHECK:             scf.yield
// CHECK:           tgpu.mma wgmma %[[LOOP]]#1, %{{.*}}, %[[LOOP]]#0
// CHECK-NEXT:      tgpu.consumer_release
!tile = tensor<64x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!channel = !tgpu.channel<!buffer>
!sum = tensor<64x64xf32>
func.func @chained(%first: i32, %n: i32, %step: i32) {
  %keys = tgpu.channel tma 2 : !channel
  %values = tgpu.channel tma 2 : !channel
  tgpu.warp_specialize producer {
    tile.barrier
  } consumer {
    %zero = arith.constant dense<0.0> : !sum
    scf.for %i = %first to %n step %step iter_args(%acc = %zero) -> !sum : i32 {
      %k = tgpu.consumer_wait %keys : !channel
      %scores = tgpu.mma wgmma %k, %k, %zero : !buffer, !buffer -> !sum
      tgpu.consumer_release %keys : !channel
      %weights = arith.truncf %scores : !sum to !tile
      %v = tgpu.consumer_wait %values : !channel
      %next = tgpu.mma wgmma %weights, %v, %acc : !tile, !buffer -> !sum
      tgpu.consumer_release %values : !channel
      scf.yield %next : !sum
    }
  }
  return
}

// -----

// CHECK-LABEL: func.func @first_needs_the_accumulator
// CHECK-NOT:     scf.if
!tile = tensor<64x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!channel = !tgpu.channel<!buffer>
!sum = tensor<64x64xf32>
func.func @first_needs_the_accumulator(%first: i32, %n: i32, %step: i32) {
  %keys = tgpu.channel tma 2 : !channel
  %values = tgpu.channel tma 2 : !channel
  tgpu.warp_specialize producer {
    tile.barrier
  } consumer {
    %zero = arith.constant dense<0.0> : !sum
    scf.for %i = %first to %n step %step iter_args(%acc = %zero) -> !sum : i32 {
      %k = tgpu.consumer_wait %keys : !channel
      %scores = tgpu.mma wgmma %k, %k, %acc : !buffer, !buffer -> !sum
      tgpu.consumer_release %keys : !channel
      %weights = arith.truncf %scores : !sum to !tile
      %v = tgpu.consumer_wait %values : !channel
      %next = tgpu.mma wgmma %weights, %v, %acc : !tile, !buffer -> !sum
      tgpu.consumer_release %values : !channel
      scf.yield %next : !sum
    }
  }
  return
}

// -----

// Two iterations' WGMMAs start before the arithmetic on either. An odd iteration remains.
// CHECK-LABEL: func.func @scaled
// CHECK:         scf.for
// CHECK:           %[[FIRST:.*]] = tgpu.mma
// CHECK:           %[[SECOND:.*]] = tgpu.mma
// CHECK:           arith.mulf %[[FIRST]]
// CHECK:           arith.mulf %[[SECOND]]
// CHECK:         scf.for
// CHECK:           tgpu.mma
!buffer = !tgpu.memdesc<tensor<128x128xf16>, axis 1, swizzle 128>
!channel = !tgpu.channel<!buffer>
!sum = tensor<128x128xf32>
func.func @scaled(%n: i32) attributes {tgpu.config = #tgpu.config<threads = 256>} {
  %channel = tgpu.channel tma 8 : !channel
  tgpu.warp_specialize producer {
    tile.barrier
  } consumer {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %zero = arith.constant dense<0.0> : !sum
    scf.for %i = %c0 to %n step %c1 iter_args(%acc = %zero) -> !sum : i32 {
      %b = tgpu.consumer_wait %channel : !channel
      %product = tgpu.mma wgmma %b, %b, %zero : !buffer, !buffer -> !sum
      tgpu.consumer_release %channel : !channel
      %next = arith.mulf %product, %acc : !sum
      scf.yield %next : !sum
    }
  }
  return
}
