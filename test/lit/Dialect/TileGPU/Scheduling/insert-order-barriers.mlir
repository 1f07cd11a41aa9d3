// RUN: tegula-opt %s --split-input-file --tgpu-insert-order-barriers | FileCheck %s

// CHECK-LABEL: func.func @overlap
// CHECK:         tgpu.mma_wait 1
// CHECK-NEXT:    tgpu.order_barrier_wait
// CHECK-NEXT:    math.exp2
// CHECK-NEXT:    tgpu.mma_wait 0
// CHECK-NEXT:    tgpu.order_barrier_arrive
!buffer = !tgpu.memdesc<tensor<128x128xf8E4M3FN>, axis 1, swizzle 128>
!channel = !tgpu.channel<!buffer>
!sum = tensor<128x128xf32, #tgpu.layout<2, 4, 128, 256, 512, 2048, 4096, 8192>>
func.func @overlap(%start: i32, %n: i32, %step: i32) attributes {tgpu.config = #tgpu.config<threads = 256>} {
  %channel = tgpu.channel tma 2 : !channel
  tgpu.warp_specialize producer {
    tile.barrier
  } consumer {
    %zero = arith.constant dense<0.0> : !sum
    scf.for %i = %start to %n step %step : i32 {
      %b = tgpu.consumer_wait %channel : !channel
      %first = tgpu.mma wgmma %b, %b, %zero : !buffer, !buffer -> !sum
      %second = tgpu.mma wgmma %b, %b, %zero : !buffer, !buffer -> !sum
      %scores = tgpu.mma_wait 1(%first : !sum)
      %weights = math.exp2 %scores : !sum
      %result = tgpu.mma_wait 0(%second : !sum) held %b : !buffer
      tgpu.consumer_release %channel : !channel
    }
  }
  return
}

// -----

// The warpgroup in the critical section would wait at the barrier for the one outside.
// CHECK-LABEL: func.func @barrier_within
// CHECK-NOT:     order_barrier
!buffer = !tgpu.memdesc<tensor<128x128xf8E4M3FN>, axis 1, swizzle 128>
!channel = !tgpu.channel<!buffer>
!sum = tensor<128x128xf32, #tgpu.layout<2, 4, 128, 256, 512, 2048, 4096, 8192>>
func.func @barrier_within(%start: i32, %n: i32, %step: i32) attributes {tgpu.config = #tgpu.config<threads = 256>} {
  %channel = tgpu.channel tma 2 : !channel
  tgpu.warp_specialize producer {
    tile.barrier
  } consumer {
    %zero = arith.constant dense<0.0> : !sum
    scf.for %i = %start to %n step %step : i32 {
      %b = tgpu.consumer_wait %channel : !channel
      %first = tgpu.mma wgmma %b, %b, %zero : !buffer, !buffer -> !sum
      %second = tgpu.mma wgmma %b, %b, %zero : !buffer, !buffer -> !sum
      %scores = tgpu.mma_wait 1(%first : !sum)
      %weights = math.exp2 %scores : !sum
      tile.barrier
      %result = tgpu.mma_wait 0(%second : !sum) held %b : !buffer
      tgpu.consumer_release %channel : !channel
    }
  }
  return
}

// -----

// The planner has decided against it.
// CHECK-LABEL: func.func @disabled
// CHECK-NOT:     order_barrier
!buffer = !tgpu.memdesc<tensor<128x128xf16>, axis 1, swizzle 128>
!channel = !tgpu.channel<!buffer>
!sum = tensor<128x128xf32, #tgpu.layout<2, 4, 128, 256, 512, 2048, 4096, 8192>>
func.func @disabled(%start: i32, %n: i32, %step: i32) attributes {tgpu.config = #tgpu.config<threads = 256, ping_pong = 0>} {
  %channel = tgpu.channel tma 2 : !channel
  tgpu.warp_specialize producer {
    tile.barrier
  } consumer {
    %zero = arith.constant dense<0.0> : !sum
    scf.for %i = %start to %n step %step : i32 {
      %b = tgpu.consumer_wait %channel : !channel
      %first = tgpu.mma wgmma %b, %b, %zero : !buffer, !buffer -> !sum
      %second = tgpu.mma wgmma %b, %b, %zero : !buffer, !buffer -> !sum
      %scores = tgpu.mma_wait 1(%first : !sum)
      %weights = math.exp2 %scores : !sum
      %result = tgpu.mma_wait 0(%second : !sum) held %b : !buffer
      tgpu.consumer_release %channel : !channel
    }
  }
  return
}
