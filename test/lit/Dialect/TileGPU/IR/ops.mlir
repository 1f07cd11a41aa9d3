// Every op survives printing and parsing.
// RUN: tegula-opt %s | tegula-opt --mlir-print-local-scope | FileCheck %s

!tile = tensor<64x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!turned = !tgpu.memdesc<!tile, axis 0, swizzle 128>
!channel = !tgpu.channel<!buffer>
!sum = tensor<64x64xf32>

// CHECK-LABEL: func.func @accesses
func.func @accesses(%x: !tile.ptr<i32>, %stride: i64, %n: i32, %flag: i1) {
  %iota = tile.iota : tensor<8xi32>
  // CHECK: tgpu.load else %{{.*}} : tensor<8xi32>, %arg0[%arg1] from[%arg2] to[%arg2] if %arg3 : i1
  %loaded = tgpu.load else %iota : tensor<8xi32>, %x[%stride] from[%n] to[%n] if %flag : i1
      : !tile.ptr<i32> -> tensor<8xi32>
  // CHECK: tgpu.store %arg2 : i32, %arg0[] from[] to[] : !tile.ptr<i32>
  tgpu.store %n : i32, %x[] from[] to[] : !tile.ptr<i32>
  // CHECK: tgpu.atomic xchg relaxed gpu %arg2 : i32, expect %arg2 : i32, %arg0[]
  %old = tgpu.atomic xchg relaxed gpu %n : i32, expect %n : i32, %x[] from[] to[] : !tile.ptr<i32> -> i32
  return
}

// CHECK-LABEL: func.func @block
func.func @block(%tile: !tile, %acc: !sum, %pointers: tensor<8xi32>, %n: i32) {
  // CHECK: tgpu.program_slot 0
  %id = tgpu.program_slot 0
  // CHECK: tgpu.num_program_slots 2
  %workers = tgpu.num_program_slots 2
  // CHECK: tgpu.convert_layout %arg2 : tensor<8xi32> -> tensor<8xi32, #tgpu.layout<1, 0, 4>>
  %spread = tgpu.convert_layout %pointers : tensor<8xi32> -> tensor<8xi32, #tgpu.layout<1, 0, 4>>
  // CHECK: tgpu.cluster_reduce %arg3 : i32
  %total = tgpu.cluster_reduce %n : i32
  // CHECK: tgpu.local_alloc {{.*}} -> <tensor<64x64xf16>, axis 1, swizzle 128>
  %buffer = tgpu.local_alloc %tile : !tile -> !buffer
  // CHECK: tgpu.memdesc_trans {{.*}} -> <tensor<64x64xf16>, axis 0, swizzle 128>
  %transposed = tgpu.memdesc_trans %buffer : !buffer -> !turned
  // CHECK: tgpu.local_load %{{.*}} at %arg3 {axis = 1 : i32} {{.*}} -> tensor<64x16xf16>
  %part = tgpu.local_load %buffer at %n {axis = 1 : i32} : !buffer -> tensor<64x16xf16>
  // CHECK: tgpu.local_gather %{{.*}}[%arg2]
  %picked = tgpu.local_gather %buffer[%pointers] : (!buffer, tensor<8xi32>) -> tensor<8xf16>
  // CHECK: tgpu.mma wgmma %arg0, %{{.*}}, %arg1
  %pending = tgpu.mma wgmma %tile, %transposed, %acc : !tile, !turned -> !sum
  // CHECK: tgpu.mma_wait 0(%{{.*}}) held %arg0
  %landed = tgpu.mma_wait 0(%pending : !sum) held %tile : !tile
  // CHECK: tgpu.mma_wait 1()
  tgpu.mma_wait 1()
  return
}

// CHECK-LABEL: func.func @channels
func.func @channels(%x: !tile.ptr<f16>, %stride: i64, %n: i32, %flag: i1, %tile: !tile) {
  // CHECK: tgpu.channel tma 4 {multicast}
  %channel = tgpu.channel tma 4 {multicast} : !channel
  %relay = tgpu.channel register_staged 2 : !channel
  %own = tgpu.channel cp_async_group 2 : !channel
  // CHECK: tgpu.warp_specialize producer {
  tgpu.warp_specialize producer {
    // CHECK: tgpu.async_copy multicast_if %arg3, %{{.*}}, %arg0[%arg1, %arg1]
    tgpu.async_copy multicast_if %flag, %channel : !channel, %x[%stride, %stride] from[%n, %n] to[%n, %n]
        : !tile.ptr<f16>
    // CHECK: tgpu.producer_store %arg4, %
    tgpu.producer_store %tile, %relay : !tile, !channel
    // CHECK: } consumer {
  } consumer {
    // CHECK: tgpu.consumer_wait
    %buffer = tgpu.consumer_wait %channel : !channel
    // CHECK: tgpu.consumer_release %{{.*}} if %arg3 {fenced}
    tgpu.consumer_release %channel if %flag {fenced} : !channel
    // CHECK: tgpu.async_commit_group
    tgpu.async_commit_group
    // CHECK: tgpu.async_wait 1 %
    tgpu.async_wait 1 %own : !channel
    // CHECK: tgpu.consumer_wait %{{.*}} at %arg2
    %kept = tgpu.consumer_wait %own at %n : !channel
    // CHECK: tgpu.order_barrier_wait
    tgpu.order_barrier_wait holding %buffer : !buffer
    // CHECK: tgpu.order_barrier_arrive
    tgpu.order_barrier_arrive
  }
  return
}
