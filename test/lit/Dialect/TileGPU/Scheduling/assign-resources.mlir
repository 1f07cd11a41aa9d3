// RUN: tegula-opt %s --split-input-file --tgpu-assign-resources | FileCheck %s

// CHECK-LABEL: func.func @one_producer
// CHECK-SAME:    tgpu.cluster_size = 2
// CHECK-SAME:    tgpu.max_registers = 168
// CHECK:         tgpu.channel tma 2 {multicast, warp = 1 : i32}
// CHECK:         barriers = array<i32: 2, 1>, orderBarrier = 3 : i32, registers = array<i32: 40, 232>
!buffer = !tgpu.memdesc<tensor<64x64xf16>, axis 1, swizzle 128>
!channel = !tgpu.channel<!buffer>
func.func @one_producer() attributes {tgpu.config = #tgpu.config<threads = 256>} {
  %first = tgpu.channel tma 2 : !channel
  %second = tgpu.channel tma 2 {multicast} : !channel
  tgpu.warp_specialize producer {
  } consumer {
    %buffer = tgpu.consumer_wait %first : !channel
    tgpu.order_barrier_wait holding %buffer : !buffer
    tgpu.order_barrier_arrive
  }
  return
}

// -----

// The second producer has a tile, so it needs more registers than one that only issues TMA loads.
// CHECK-LABEL: func.func @two_producers
// CHECK-SAME:    tgpu.max_registers = 128
// CHECK:         barriers = array<i32: 2, 3, 1>, registers = array<i32: 40, 72, 200>
func.func @two_producers() attributes {tgpu.config = #tgpu.config<threads = 256>} {
  tgpu.warp_specialize producer {
  } producer {
    %tile = arith.constant dense<0.0> : tensor<128xf32>
  } consumer {
  }
  return
}
