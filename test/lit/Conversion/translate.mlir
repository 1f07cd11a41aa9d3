// RUN: tegula-translate %s --split-input-file --to-ptx | FileCheck %s
// RUN: tegula-translate %s --split-input-file --to-llvm | FileCheck %s --check-prefix=LLVM

// An argument that is not used is no parameter.
// LLVM:        define ptx_kernel void @vectors(i64 %0)
// CHECK-LABEL: .entry vectors(
// CHECK:         .reqntid 32
// CHECK:         ld.global.v4.b32
// CHECK-COUNT-4: add.{{.*}}f32
// CHECK:         st.global.v4.b32
!tile = tensor<128xf32, #tgpu.layout<4, 8, 16, 32, 64>>
func.func @vectors(%x: !tile.ptr<f32>, %unused: i32) attributes {tgpu.config = #tgpu.config<threads = 32>} {
  %c0 = arith.constant 0 : i32
  %end = arith.constant 128 : i32
  %one = arith.constant 1 : i64
  %values = tgpu.load %x[%one] from[%c0] to[%end] {vectorSize = 4 : i32} : !tile.ptr<f32> -> !tile
  %twice = arith.addf %values, %values : !tile
  tgpu.store %twice : !tile, %x[%one] from[%c0] to[%end] {vectorSize = 4 : i32} : !tile.ptr<f32>
  return
}

// -----

// CHECK-LABEL: .entry conversions(
// CHECK:         shfl.sync
// CHECK:         st.shared
// CHECK:         bar.sync
// CHECK:         ld.shared
!plain = tensor<64xi32, #tgpu.layout<1, 2, 4, 8, 16, 32>>
!lanes = tensor<64xi32, #tgpu.layout<2, 1, 4, 8, 16, 32>>
!warps = tensor<64xi32, #tgpu.layout<32, 1, 4, 8, 16, 2>>
func.func @conversions(%x: !tile.ptr<i32>, %stride: i64, %n: i32) attributes {tgpu.config = #tgpu.config<threads = 64>} {
  %plain = tile.iota : !plain
  %lanes = tgpu.convert_layout %plain : !plain -> !lanes
  %warps = tgpu.convert_layout %lanes {tgpu.offset = 0 : i32} : !lanes -> !warps
  tgpu.store %warps : !warps, %x[%stride] from[%n] to[%n] : !tile.ptr<i32>
  return
}

// -----

// CHECK-LABEL: .entry combine(
// CHECK-COUNT-10: shfl.sync
// CHECK:         barrier.cluster
// CHECK:         red.relaxed.gpu.global.add.f32
!tile = tensor<32xf32, #tgpu.layout<1, 2, 4, 8, 16>>
func.func @combine(%x: !tile.ptr<f32>, %term: f32) attributes {tgpu.config = #tgpu.config<threads = 32, split_k = 2>} {
  %terms = tile.splat %term : !tile
  %sums = tile.scan %terms axis 0 : (!tile) -> !tile {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  %top = tile.reduce %sums axis 0 : (!tile) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %larger = arith.maxnumf %a, %b : f32
    tile.yield %larger : f32
  }
  %total = tgpu.cluster_reduce %top {tgpu.offset = 0 : i32} : f32
  %old = tgpu.atomic add relaxed gpu %total : f32, %x[] from[] to[] : !tile.ptr<f32> -> f32
  return
}

// -----

// CHECK-LABEL: .entry ring(
// CHECK:         cp.async.cg.shared.global
// CHECK:         cp.async.commit_group
// CHECK:         cp.async.wait_group 0
// CHECK:         ldmatrix
// CHECK:         mma.sync.aligned.m16n8k16
!buffer = !tgpu.memdesc<tensor<16x16xf16>, axis 1, swizzle 32>
!channel = !tgpu.channel<!buffer>
!left = tensor<16x16xf16, #tgpu.layout<2, 4, 16, 32, 64>>
!right = tensor<16x8xf16, #tgpu.layout<16, 32, 1, 2, 4>>
!sum = tensor<16x8xf32, #tgpu.layout<2, 4, 8, 16, 32>>
func.func @ring(%x: !tile.ptr<f16>, %y: !tile.ptr<f32>, %pitch: i64, %n: i32)
    attributes {tgpu.capability = 80, tgpu.config = #tgpu.config<threads = 32>} {
  %c0 = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %channel = tgpu.channel cp_async_group 2 {tgpu.offset = 0 : i32} : !channel
  tgpu.async_copy %channel : !channel, %x[%pitch, %one] from[%c0, %c0] to[%n, %n]
      {axis = 1 : i32, vectorSize = 8 : i32, coalesced = #tgpu.layout<8, 16, 32, 64, 128>} : !tile.ptr<f16>
  tgpu.async_commit_group
  tgpu.async_wait 0 %channel : !channel
  %buffer = tgpu.consumer_wait %channel : !channel
  %a = tgpu.local_load %buffer : !buffer -> !left
  %b = tgpu.local_load %buffer at %c0 {axis = 1 : i32} : !buffer -> !right
  %zero = arith.constant dense<0.0> : !sum
  %sum = tgpu.mma mma_sync %a, %b, %zero : !left, !right -> !sum
  tgpu.store %sum : !sum, %y[%pitch, %one] from[%c0, %c0] to[%n, %n] : !tile.ptr<f32>
  return
}
