// RUN: tegula-translate %s --split-input-file --to-ptx --verify-diagnostics

// expected-error @below {{has no kernel}}
module {}

// -----

func.func @no_layout() {
  // expected-error @below {{has a tile without a layout that fits it}}
  %0 = tile.iota : tensor<32xi32>
  return
}

// -----

!tile = tensor<32xi32, #tgpu.layout<1, 2, 4, 8, 16>>
func.func @other_threads() {
  // expected-error @below {{has a tile without a layout that fits it}}
  %0 = tile.iota : !tile
  return
}

// -----

func.func @not_raised(%x: !tile.ptr<f32>) {
  // expected-error @below {{cannot be translated to LLVM IR}}
  %0 = tile.load %x : !tile.ptr<f32>
  return
}

// -----

!tile = tensor<32xi32, #tgpu.layout<1, 2, 4, 8, 16>>
func.func @not_allocated() attributes {tgpu.config = #tgpu.config<threads = 32>} {
  %iota = tile.iota : !tile
  // expected-error @below {{has no offset in shared memory}}
  %0 = tgpu.local_alloc %iota : !tile -> !tgpu.memdesc<tensor<32xi32>, axis 0, swizzle 0>
  return
}

// -----

!channel = !tgpu.channel<!tgpu.memdesc<tensor<8xf32>, axis 0, swizzle 0>>
func.func @not_coalesced(%x: !tile.ptr<f32>, %s: i64, %n: i32) {
  %channel = tgpu.channel cp_async_group 2 {tgpu.offset = 0 : i32} : !channel
  // expected-error @below {{has not been coalesced}}
  tgpu.async_copy %channel : !channel, %x[%s] from[%n] to[%n] : !tile.ptr<f32>
  return
}

// -----

!channel = !tgpu.channel<!tgpu.memdesc<tensor<8xf32>, axis 0, swizzle 0>>
func.func @badly_coalesced(%x: !tile.ptr<f32>, %s: i64, %n: i32) {
  %channel = tgpu.channel cp_async_group 2 {tgpu.offset = 0 : i32} : !channel
  // expected-error @below {{is coalesced in a layout that does not fit}}
  tgpu.async_copy %channel : !channel, %x[%s] from[%n] to[%n] {coalesced = #tgpu.layout<1>} : !tile.ptr<f32>
  return
}

// -----

!channel = !tgpu.channel<!tgpu.memdesc<tensor<8xf32>, axis 0, swizzle 0>>
func.func @no_tma_base(%x: !tile.ptr<f32>, %s: i64, %n: i32) {
  %channel = tgpu.channel tma 2 {tgpu.offset = 0 : i32} : !channel
  // expected-error @below {{as the base of its tensor map}}
  tgpu.async_copy %channel : !channel, %x[%s] from[%n] to[%n] : !tile.ptr<f32>
  return
}

// -----

!tile = tensor<32xi32, #tgpu.layout<1, 2, 4, 8, 16>>
func.func @view() attributes {tgpu.config = #tgpu.config<threads = 32>} {
  %iota = tile.iota : !tile
  // expected-error @below {{needs an operand whose layout matches}}
  %0 = tile.expand_dims %iota axis 0 : !tile -> tensor<1x32xi32, #tgpu.layout<2, 1, 4, 8, 16>>
  return
}

// -----

!left = tensor<16x16xf16, #tgpu.layout<1, 2, 4, 8, 16>>
!right = tensor<16x8xf16, #tgpu.layout<16, 32, 1, 2, 4>>
!sum = tensor<16x8xf32, #tgpu.layout<2, 4, 8, 16, 32>>
func.func @operand() attributes {tgpu.config = #tgpu.config<threads = 32>} {
  %a = arith.constant dense<1.0> : !left
  %b = arith.constant dense<1.0> : !right
  %c = arith.constant dense<0.0> : !sum
  // expected-error @below {{has an operand in the wrong layout}}
  %0 = tgpu.mma mma_sync %a, %b, %c : !left, !right -> !sum
  return
}

// -----

!left = tensor<16x16xf16, #tgpu.layout<2, 4, 16, 32, 64>>
!right = tensor<16x8xf16, #tgpu.layout<16, 32, 1, 2, 4>>
!sum = tensor<16x8xf32, #tgpu.layout<1, 2, 4, 8, 16>>
func.func @accumulator() attributes {tgpu.config = #tgpu.config<threads = 32>} {
  %a = arith.constant dense<1.0> : !left
  %b = arith.constant dense<1.0> : !right
  %c = arith.constant dense<0.0> : !sum
  // expected-error @below {{has an accumulator in the wrong layout}}
  %0 = tgpu.mma mma_sync %a, %b, %c : !left, !right -> !sum
  return
}
