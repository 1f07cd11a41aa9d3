// RUN: tegula-opt %s --split-input-file --tgpu-allocate-shared | FileCheck %s

// The third buffer reuses the memory of the first, which is dead by then.
// CHECK-LABEL: func.func @live_ranges
// CHECK-SAME:    tgpu.shared_bytes = 8192
// CHECK:         tgpu.local_alloc %{{.*}} {tgpu.offset = 0
// CHECK:         tgpu.local_alloc %{{.*}} {tgpu.offset = 4096
// CHECK:         tgpu.local_alloc %{{.*}} {tgpu.offset = 0
!tile = tensor<1024xi32, #tgpu.layout<4, 8, 16, 32, 64, 128, 256>>
!buffer = !tgpu.memdesc<tensor<1024xi32>, axis 0, swizzle 0>
func.func @live_ranges() {
  %iota = tile.iota : !tile
  %first = tgpu.local_alloc %iota : !tile -> !buffer
  %second = tgpu.local_alloc %iota : !tile -> !buffer
  %reloaded = tgpu.local_load %first : !buffer -> !tile
  %third = tgpu.local_alloc %reloaded : !tile -> !buffer
  %again = tgpu.local_load %second : !buffer -> !tile
  return
}

// -----

// The next iteration reads the outer buffer again.
// CHECK-LABEL: func.func @loop
// CHECK:         tgpu.local_alloc %{{.*}} {tgpu.offset = 0
// CHECK:         tgpu.local_alloc %{{.*}} {tgpu.offset = 4096
!tile = tensor<1024xi32, #tgpu.layout<4, 8, 16, 32, 64, 128, 256>>
!buffer = !tgpu.memdesc<tensor<1024xi32>, axis 0, swizzle 0>
func.func @loop(%first: i32, %n: i32, %step: i32) {
  %iota = tile.iota : !tile
  %outer = tgpu.local_alloc %iota : !tile -> !buffer
  scf.for %i = %first to %n step %step : i32 {
    %reloaded = tgpu.local_load %outer : !buffer -> !tile
    %inner = tgpu.local_alloc %reloaded : !tile -> !buffer
  }
  return
}

// -----

// Only a conversion between warps needs scratch memory.
// CHECK-LABEL: func.func @scratch
// CHECK:         tgpu.convert_layout %{{[0-9]+}} :
// CHECK:         tgpu.convert_layout %{{[0-9]+}} {tgpu.offset = 0
!tile = tensor<128xi32, #tgpu.layout<1, 2, 4, 8, 16, 32, 64>>
func.func @scratch() {
  %iota = tile.iota : !tile
  %lanes = tgpu.convert_layout %iota : !tile -> tensor<128xi32, #tgpu.layout<2, 1, 4, 8, 16, 32, 64>>
  %warps = tgpu.convert_layout %iota : !tile -> tensor<128xi32, #tgpu.layout<64, 2, 4, 8, 16, 32, 1>>
  return
}
