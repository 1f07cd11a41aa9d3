// RUN: tegula-opt %s --split-input-file --tgpu-pipeline | FileCheck %s
// RUN: tegula-opt %s --split-input-file --tgpu-pipeline=expand=false | FileCheck %s --check-prefix=SCHEDULE

// CHECK-LABEL: func.func @warp_specialized
// CHECK:         %[[CHANNEL:.*]] = tgpu.channel tma
// CHECK:         tgpu.warp_specialize producer
// CHECK:           tgpu.num_program_slots
// CHECK-NOT:       tgpu.mma
// CHECK:           tgpu.async_copy %[[CHANNEL]]
// CHECK:         consumer
// CHECK-NOT:       tgpu.load
// CHECK:           %[[A:.*]] = tgpu.consumer_wait %[[CHANNEL]]
// CHECK:           tgpu.mma wgmma %[[A]]
// CHECK-NEXT:      tgpu.consumer_release %[[CHANNEL]]
!tile = tensor<128x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!transposed = !tgpu.memdesc<tensor<64x128xf16>, axis 0, swizzle 128>
!sum = tensor<128x128xf32>
func.func @warp_specialized(%x: !tile.ptr<f16>, %n: i32) attributes {tgpu.config = #tgpu.config<threads = 256>} {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c128 = arith.constant 128 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !sum : i32 {
    %pointer = tile.offset %x, %k : !tile.ptr<f16>, i32
    %tile = tgpu.load %pointer[%pitch, %one] from[%c0, %c0] to[%c128, %c64] {axis = 1 : i32, vectorSize = 8 : i32}
        : !tile.ptr<f16> -> !tile
    %a = tgpu.local_alloc %tile : !tile -> !buffer
    %b = tgpu.memdesc_trans %a : !buffer -> !transposed
    %next = tgpu.mma wgmma %a, %b, %acc : !buffer, !transposed -> !sum
    scf.yield %next : !sum
  }
  tile.print "" %sum : !sum {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @too_narrow_for_tma
// CHECK:         tgpu.channel cp_async_mbarrier
!tile = tensor<128x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!transposed = !tgpu.memdesc<tensor<64x128xf16>, axis 0, swizzle 128>
!sum = tensor<128x128xf32>
func.func @too_narrow_for_tma(%x: !tile.ptr<f16>, %n: i32) attributes {tgpu.config = #tgpu.config<threads = 256>} {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c128 = arith.constant 128 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !sum : i32 {
    %pointer = tile.offset %x, %k : !tile.ptr<f16>, i32
    %tile = tgpu.load %pointer[%pitch, %one] from[%c0, %c0] to[%c128, %c64] {axis = 1 : i32, vectorSize = 4 : i32}
        : !tile.ptr<f16> -> !tile
    %a = tgpu.local_alloc %tile : !tile -> !buffer
    %b = tgpu.memdesc_trans %a : !buffer -> !transposed
    %next = tgpu.mma wgmma %a, %b, %acc : !buffer, !transposed -> !sum
    scf.yield %next : !sum
  }
  tile.print "" %sum : !sum {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @loop_writes_what_it_loads
// CHECK-NOT:     tgpu.channel
!tile = tensor<128x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!transposed = !tgpu.memdesc<tensor<64x128xf16>, axis 0, swizzle 128>
!sum = tensor<128x128xf32>
func.func @loop_writes_what_it_loads(%x: !tile.ptr<f16>, %n: i32) attributes {tgpu.config = #tgpu.config<threads = 256>} {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c128 = arith.constant 128 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !sum : i32 {
    %pointer = tile.offset %x, %k : !tile.ptr<f16>, i32
    %half = arith.constant 0.5 : f16
    tgpu.store %half : f16, %pointer[] from[] to[] : !tile.ptr<f16>
    %tile = tgpu.load %pointer[%pitch, %one] from[%c0, %c0] to[%c128, %c64] {axis = 1 : i32, vectorSize = 8 : i32}
        : !tile.ptr<f16> -> !tile
    %a = tgpu.local_alloc %tile : !tile -> !buffer
    %b = tgpu.memdesc_trans %a : !buffer -> !transposed
    %next = tgpu.mma wgmma %a, %b, %acc : !buffer, !transposed -> !sum
    scf.yield %next : !sum
  }
  tile.print "" %sum : !sum {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @runs_ahead
// CHECK:         %[[CHANNEL:.*]] = tgpu.channel cp_async_group 4
// CHECK:         scf.for %{{.*}} to %c3_i32
// CHECK:           tgpu.async_copy %[[CHANNEL]]
// CHECK:           tgpu.async_commit_group
// CHECK:         scf.for
// CHECK:           tgpu.async_wait 2
// CHECK:           tgpu.async_copy %[[CHANNEL]] {{.*}} if %
// CHECK:           tgpu.async_commit_group
// CHECK:           %[[BUFFER:.*]] = tgpu.consumer_wait %[[CHANNEL]]
// CHECK:           tgpu.local_load %[[BUFFER]]
// CHECK:         tgpu.async_wait 0
!tile = tensor<64x64xf16>
!sum = tensor<64x64xf32>
func.func @runs_ahead(%x: !tile.ptr<f16>, %n: i32)
    attributes {tgpu.capability = 80, tgpu.stages_hint = 4} {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !sum : i32 {
    %pointer = tile.offset %x, %k : !tile.ptr<f16>, i32
    %tile = tgpu.load %pointer[%pitch, %one] from[%c0, %c0] to[%c64, %c64] {axis = 1 : i32, vectorSize = 8 : i32}
        : !tile.ptr<f16> -> !tile
    %next = tgpu.mma mma_sync %tile, %tile, %acc : !tile, !tile -> !sum
    scf.yield %next : !sum
  }
  tile.print "" %sum : !sum {isSigned = array<i1: true>}
  return
}

// -----

// The index load is one stage ahead of the copy that it feeds, and the copy two ahead of the MMA.
// SCHEDULE-LABEL: func.func @index_load
// SCHEDULE:         tgpu.load {{.*}}#tgpu.schedule<order =
// SCHEDULE:         tgpu.async_copy {{.*}}#tgpu.schedule<stage = 1,
// SCHEDULE:         tgpu.async_wait {{.*}}#tgpu.schedule<stage = 3>
// SCHEDULE:         tgpu.mma {{.*}}#tgpu.schedule<stage = 3,
// CHECK-LABEL: func.func @index_load
// CHECK:         tgpu.async_wait 1
// CHECK:         tgpu.load
// CHECK:         tgpu.mma
// CHECK-NEXT:    tgpu.async_copy
!tile = tensor<64x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!sum = tensor<64x64xf32>
func.func @index_load(%x: !tile.ptr<f16>, %table: !tile.ptr<i64>, %n: i32)
    attributes {tgpu.config = #tgpu.config<num_stages = 3, warp_specialize = 0, tma_load = 0, prefetch_loads = 1>} {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !sum : i32 {
    %entry = tile.offset %table, %k : !tile.ptr<i64>, i32
    %index = tgpu.load %entry[] from[] to[] : !tile.ptr<i64> -> i64
    %pointer = tile.offset %x, %index : !tile.ptr<f16>, i64
    %tile0 = tgpu.load %pointer[%pitch, %one] from[%c0, %c0] to[%c64, %c64]
        {axis = 1 : i32, vectorSize = 8 : i32} : !tile.ptr<f16> -> !tile
    %buffer0 = tgpu.local_alloc %tile0 : !tile -> !buffer
    %next = tgpu.mma wgmma %buffer0, %buffer0, %acc : !buffer, !buffer -> !sum
    scf.yield %next : !sum
  }
  tile.print "" %sum : !sum {isSigned = array<i1: true>}
  return
}

// -----

// The copy follows the WGMMA, and is skipped past the last iteration.
// CHECK-LABEL: func.func @tma_without_producer
// CHECK-NEXT:    tgpu.channel tma 3
// CHECK-NEXT:    tile.barrier
// CHECK-NOT:     tgpu.warp_specialize
// CHECK:         tgpu.consumer_wait
// CHECK-NEXT:    tgpu.mma
// CHECK-NEXT:    tgpu.consumer_release
// CHECK-NEXT:    scf.if
// CHECK-NEXT:      tgpu.async_copy
!tile = tensor<64x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!sum = tensor<64x64xf32>
func.func @tma_without_producer(%x: !tile.ptr<f16>, %table: !tile.ptr<i64>, %n: i32)
    attributes {tgpu.config = #tgpu.config<num_stages = 3, warp_specialize = 0, tma_load = 1>} {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !sum : i32 {
    %pointer = tile.offset %x, %k : !tile.ptr<f16>, i32
    %tile0 = tgpu.load %pointer[%pitch, %one] from[%c0, %c0] to[%c64, %c64]
        {axis = 1 : i32, vectorSize = 8 : i32} : !tile.ptr<f16> -> !tile
    %buffer0 = tgpu.local_alloc %tile0 : !tile -> !buffer
    %next = tgpu.mma wgmma %buffer0, %buffer0, %acc : !buffer, !buffer -> !sum
    scf.yield %next : !sum
  }
  tile.print "" %sum : !sum {isSigned = array<i1: true>}
  return
}

// -----

// SCHEDULE-LABEL: func.func @two_producers
// SCHEDULE:         tgpu.async_copy {{.*}}#tgpu.schedule<partition = 1>
// SCHEDULE:         tgpu.async_copy {{.*}}#tgpu.schedule<partition = 2>
// CHECK-LABEL: func.func @two_producers
// CHECK:         %[[TMA:.*]] = tgpu.channel tma
// CHECK:         %[[THREADS:.*]] = tgpu.channel cp_async_mbarrier
// CHECK:         tgpu.warp_specialize producer
// CHECK:           tgpu.async_copy %[[TMA]]
// CHECK-NOT:       tgpu.async_copy
// CHECK:         } producer
// CHECK:           tgpu.async_copy %[[THREADS]]
// CHECK:         } consumer
!tile = tensor<64x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!sum = tensor<64x64xf32>
func.func @two_producers(%x: !tile.ptr<f16>, %table: !tile.ptr<i64>, %n: i32)
    attributes {tgpu.config = #tgpu.config<num_stages = 3, warp_specialize = 2>} {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !sum : i32 {
    %pointer = tile.offset %x, %k : !tile.ptr<f16>, i32
    %tile0 = tgpu.load %pointer[%pitch, %one] from[%c0, %c0] to[%c64, %c64]
        {axis = 1 : i32, vectorSize = 8 : i32} : !tile.ptr<f16> -> !tile
    %buffer0 = tgpu.local_alloc %tile0 : !tile -> !buffer
    %tile1 = tgpu.load %pointer[%pitch, %one] from[%c0, %c0] to[%c64, %c64]
        {axis = 1 : i32, vectorSize = 4 : i32} : !tile.ptr<f16> -> !tile
    %buffer1 = tgpu.local_alloc %tile1 : !tile -> !buffer
    %next = tgpu.mma wgmma %buffer0, %buffer1, %acc : !buffer, !buffer -> !sum
    scf.yield %next : !sum
  }
  tile.print "" %sum : !sum {isSigned = array<i1: true>}
  return
}

// -----

// CHECK-LABEL: func.func @chain
// CHECK:         tgpu.channel cp_async_group 2
// CHECK:         tgpu.async_copy
// CHECK-COUNT-2: tgpu.async_wait 0{{.*[[:space:]].*}}tgpu.async_copy
// CHECK:         tgpu.async_wait 0
// CHECK-NEXT:    tgpu.consumer_wait
// CHECK-NEXT:    tgpu.mma
// CHECK-NEXT:    tgpu.async_wait 0
!tile = tensor<64x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!sum = tensor<64x64xf32>
func.func @chain(%x: !tile.ptr<f16>, %table: !tile.ptr<i64>, %n: i32)
    attributes {tgpu.config = #tgpu.config<num_stages = 2>} {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %zero = arith.constant dense<0.0> : !sum
  %tile0 = tgpu.load %x[%pitch, %one] from[%c0, %c0] to[%c64, %c64]
      {axis = 1 : i32, vectorSize = 8 : i32} : !tile.ptr<f16> -> !tile
  %buffer0 = tgpu.local_alloc %tile0 : !tile -> !buffer
  %first = tgpu.mma wgmma %buffer0, %buffer0, %zero : !buffer, !buffer -> !sum
  %tile1 = tgpu.load %x[%pitch, %one] from[%c0, %c0] to[%c64, %c64]
      {axis = 1 : i32, vectorSize = 8 : i32} : !tile.ptr<f16> -> !tile
  %buffer1 = tgpu.local_alloc %tile1 : !tile -> !buffer
  %second = tgpu.mma wgmma %buffer1, %buffer1, %first : !buffer, !buffer -> !sum
  %tile2 = tgpu.load %x[%pitch, %one] from[%c0, %c0] to[%c64, %c64]
      {axis = 1 : i32, vectorSize = 8 : i32} : !tile.ptr<f16> -> !tile
  %buffer2 = tgpu.local_alloc %tile2 : !tile -> !buffer
  %sum = tgpu.mma wgmma %buffer2, %buffer2, %second : !buffer, !buffer -> !sum
  tile.print "" %sum : !sum {isSigned = array<i1: true>}
  return
}
