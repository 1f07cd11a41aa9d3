// RUN: tegula-opt %s --split-input-file --tgpu-insert-barriers | FileCheck %s

// The read waits for this iteration's write, and the write for the previous one's read.
// CHECK-LABEL: func.func @shared
// CHECK:         scf.for
// CHECK-NEXT:      tile.barrier
// CHECK-NEXT:      tgpu.local_alloc
// CHECK-NEXT:      tile.barrier
// CHECK-NEXT:      tgpu.local_load
// CHECK-NEXT:      tgpu.local_load
!tile = tensor<128xi32, #tgpu.layout<1, 2, 4, 8, 16, 32, 64>>
!buffer = !tgpu.memdesc<tensor<128xi32>, axis 0, swizzle 0>
func.func @shared(%first: i32, %n: i32, %step: i32) {
  %iota = tile.iota : !tile
  scf.for %i = %first to %n step %step : i32 {
    %buffer = tgpu.local_alloc %iota {tgpu.offset = 0 : i32} : !tile -> !buffer
    %once = tgpu.local_load %buffer : !buffer -> !tile
    %twice = tgpu.local_load %buffer : !buffer -> !tile
  }
  return
}

// -----

// CHECK-LABEL: func.func @other_threads
// CHECK:         tgpu.store
// CHECK-NEXT:    tile.barrier
!tile = tensor<128xi32, #tgpu.layout<1, 2, 4, 8, 16, 32, 64>>
func.func @other_threads(%x: !tile.ptr<i32>, %y: !tile.ptr<i32>, %stride: i64, %n: i32) {
  %one = arith.constant 1 : i64
  %iota = tile.iota : !tile
  tgpu.store %iota : !tile, %x[%one] from[%n] to[%n] : !tile.ptr<i32>
  %loaded = tgpu.load %x[%stride] from[%n] to[%n] : !tile.ptr<i32> -> !tile
  return
}

// -----

// CHECK-LABEL: func.func @same_threads
// CHECK-NOT:     tile.barrier
!tile = tensor<128xi32, #tgpu.layout<1, 2, 4, 8, 16, 32, 64>>
func.func @same_threads(%x: !tile.ptr<i32>, %y: !tile.ptr<i32>, %stride: i64, %n: i32) {
  %one = arith.constant 1 : i64
  %iota = tile.iota : !tile
  tgpu.store %iota : !tile, %x[%one] from[%n] to[%n] : !tile.ptr<i32>
  %loaded = tgpu.load %x[%one] from[%n] to[%n] : !tile.ptr<i32> -> !tile
  return
}

// -----

// CHECK-LABEL: func.func @disjoint
// CHECK-SAME:    tgpu.guards
// CHECK-NOT:     tile.barrier
!tile = tensor<128xi32, #tgpu.layout<1, 2, 4, 8, 16, 32, 64>>
func.func @disjoint(%x: !tile.ptr<i32>, %y: !tile.ptr<i32>, %stride: i64, %n: i32) {
  %one = arith.constant 1 : i64
  %iota = tile.iota : !tile
  tgpu.store %iota : !tile, %x[%one] from[%n] to[%n] : !tile.ptr<i32>
  %loaded = tgpu.load %y[%stride] from[%n] to[%n] : !tile.ptr<i32> -> !tile
  return
}

// -----

// The slices start 64 elements apart, and 65 of each are accessed.
// CHECK-LABEL: func.func @one_allocation
// CHECK:         tgpu.store
// CHECK-NEXT:    tile.barrier
!tile = tensor<128xi32, #tgpu.layout<1, 2, 4, 8, 16, 32, 64>>
func.func @one_allocation(%x: !tile.ptr<i32>, %y: !tile.ptr<i32>, %stride: i64, %n: i32)
    attributes {tgpu.sample = array<i64: 1, 1, 1, 132, 256, 256, 999, 512, 256, 999, 1, 0, 0, 65, 0, 0>} {
  %one = arith.constant 1 : i64
  %iota = tile.iota : !tile
  tgpu.store %iota : !tile, %x[%one] from[%n] to[%n] : !tile.ptr<i32>
  %loaded = tgpu.load %y[%one] from[%n] to[%n] : !tile.ptr<i32> -> !tile
  return
}

// -----

// CHECK-LABEL: func.func @adjacent_slices
// CHECK:         tgpu.store
// CHECK-NEXT:    tgpu.load
!tile = tensor<128xi32, #tgpu.layout<1, 2, 4, 8, 16, 32, 64>>
func.func @adjacent_slices(%x: !tile.ptr<i32>, %y: !tile.ptr<i32>, %stride: i64, %n: i32)
    attributes {tgpu.sample = array<i64: 1, 1, 1, 132, 256, 256, 999, 512, 256, 999, 1, 0, 0, 64, 0, 0>} {
  %one = arith.constant 1 : i64
  %iota = tile.iota : !tile
  tgpu.store %iota : !tile, %x[%one] from[%n] to[%n] : !tile.ptr<i32>
  %loaded = tgpu.load %y[%one] from[%n] to[%n] : !tile.ptr<i32> -> !tile
  return
}

// -----

// A release covers the stores of all threads.
// CHECK-LABEL: func.func @release
// CHECK:         tgpu.store
// CHECK-NEXT:    tile.barrier
!tile = tensor<128xi32, #tgpu.layout<1, 2, 4, 8, 16, 32, 64>>
func.func @release(%x: !tile.ptr<i32>, %y: !tile.ptr<i32>, %stride: i64, %n: i32) {
  %one = arith.constant 1 : i64
  %iota = tile.iota : !tile
  tgpu.store %iota : !tile, %x[%one] from[%n] to[%n] : !tile.ptr<i32>
  %old = tgpu.atomic xchg release gpu %n : i32, %y[] from[] to[]
      : !tile.ptr<i32> -> i32
  return
}

// -----

// The barrier between the store and the PTX goes outside the divergent branch.
// CHECK-LABEL: func.func @divergent
// CHECK:         tile.barrier
// CHECK-NEXT:    scf.if
// CHECK-NEXT:      tile.inline_ptx
// CHECK-NEXT:      tile.inline_ptx {{.*$}}
// CHECK-NEXT:    }
// CHECK-NEXT:    tile.barrier
func.func @divergent(%x: !tile.ptr<i32>, %n: i32) {
  %thread = tile.inline_ptx "mov.u32 $0, %tid.x;"() {constraints = "=r", pack = 1 : i32, pure} : () -> i32
  %isFirst = arith.cmpi slt, %thread, %n : i32
  tgpu.store %n : i32, %x[] from[] to[] : !tile.ptr<i32>
  scf.if %isFirst {
    %signal = tile.inline_ptx "signal"(%x) {constraints = "=r,l", pack = 1 : i32} : (!tile.ptr<i32>) -> i32
    %wait = tile.inline_ptx "wait"(%x) {constraints = "=r,l", pack = 1 : i32} : (!tile.ptr<i32>) -> i32
  }
  %loaded = tgpu.load %x[] from[] to[] : !tile.ptr<i32> -> i32
  return
}

// -----

// CHECK-LABEL: func.func @unused_acquire
// CHECK:         tgpu.atomic
// CHECK-NEXT:    tile.barrier
func.func @unused_acquire(%x: !tile.ptr<i32>, %flag: !tile.ptr<i32>, %n: i32) {
  %old = tgpu.atomic add acquire gpu %n : i32, %flag[] from[] to[] : !tile.ptr<i32> -> i32
  %loaded = tgpu.load %x[] from[] to[] : !tile.ptr<i32> -> i32
  return
}
