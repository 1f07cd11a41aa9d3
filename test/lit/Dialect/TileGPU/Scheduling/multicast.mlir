// RUN: tegula-opt %s --split-input-file --tgpu-pipeline --tgpu-multicast | FileCheck %s

// CHECK-LABEL: func.func @pairs
// CHECK:         tgpu.channel tma {{[0-9]+}} {multicast}
// CHECK:         tgpu.async_copy multicast_if %
!tile = tensor<128x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!turned = !tgpu.memdesc<tensor<64x128xf16>, axis 0, swizzle 128>
!sum = tensor<128x128xf32>
func.func @pairs(%x: !tile.ptr<f16>, %n: i32) attributes {tgpu.config = #tgpu.config<threads = 256>} {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c128 = arith.constant 128 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !sum : i32 {
    %at = tile.offset %x, %k : !tile.ptr<f16>, i32
    %tile = tgpu.load %at[%pitch, %one] from[%c0, %c0] to[%c128, %c64] {axis = 1 : i32, vectorSize = 8 : i32}
        : !tile.ptr<f16> -> !tile
    %a = tgpu.local_alloc %tile : !tile -> !buffer
    %b = tgpu.memdesc_trans %a : !buffer -> !turned
    %next = tgpu.mma wgmma %a, %b, %acc : !buffer, !turned -> !sum
    scf.yield %next : !sum
  }
  tile.print "" %sum : !sum {isSigned = array<i1: true>}
  return
}

// -----

// One block of a pair would run out of programs first.
// CHECK-LABEL: func.func @odd_grid
// CHECK:         tgpu.channel tma {{[0-9]+}} :
!tile = tensor<128x64xf16>
!buffer = !tgpu.memdesc<!tile, axis 1, swizzle 128>
!turned = !tgpu.memdesc<tensor<64x128xf16>, axis 0, swizzle 128>
!sum = tensor<128x128xf32>
func.func @odd_grid(%x: !tile.ptr<f16>, %n: i32) attributes {tgpu.config = #tgpu.config<threads = 256>,
    tgpu.sample = array<i64: 1023, 1, 1, 132, 4096, 4096, 9999999, 1024, 0, 0>} {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c128 = arith.constant 128 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !sum : i32 {
    %at = tile.offset %x, %k : !tile.ptr<f16>, i32
    %tile = tgpu.load %at[%pitch, %one] from[%c0, %c0] to[%c128, %c64] {axis = 1 : i32, vectorSize = 8 : i32}
        : !tile.ptr<f16> -> !tile
    %a = tgpu.local_alloc %tile : !tile -> !buffer
    %b = tgpu.memdesc_trans %a : !buffer -> !turned
    %next = tgpu.mma wgmma %a, %b, %acc : !buffer, !turned -> !sum
    scf.yield %next : !sum
  }
  tile.print "" %sum : !sum {isSigned = array<i1: true>}
  return
}
