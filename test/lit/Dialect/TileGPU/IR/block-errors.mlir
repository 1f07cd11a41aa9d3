// RUN: tegula-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{each entry must be 0 or a power of two}}
#two_bits = #tgpu.layout<1, 6>

// -----

// expected-error @below {{that no other entry has}}
#repeated = #tgpu.layout<2, 2>

// -----

// expected-error @below {{needs a tile that has its axis}}
!axis = !tgpu.memdesc<tensor<8xf32>, axis 1, swizzle 0>

// -----

// expected-error @below {{and fit the tile}}
!swizzle = !tgpu.memdesc<tensor<8x8xf32>, axis 1, swizzle 64>

// -----

func.func @worker() {
  // expected-error @below {{maximum value is 2}}
  %0 = tgpu.program_slot 3
  return
}

// -----

func.func @convert(%x: tensor<8xf32>) {
  // expected-error @below {{requires the same shape}}
  %0 = tgpu.convert_layout %x : tensor<8xf32> -> tensor<4xf32>
  return
}

// -----

!buffer = !tgpu.memdesc<tensor<16x32xf16>, axis 1, swizzle 64>
func.func @stage(%x: tensor<16x16xf16>) {
  // expected-error @below {{needs a buffer with the tile's shape}}
  %0 = tgpu.local_alloc %x : tensor<16x16xf16> -> !buffer
  return
}

// -----

!buffer = !tgpu.memdesc<tensor<16x32xf16>, axis 1, swizzle 64>
func.func @put(%x: tensor<16x32xf32>, %channel: !tgpu.channel<!buffer>) {
  // expected-error @below {{needs a buffer with the tile's shape}}
  tgpu.producer_store %x, %channel : tensor<16x32xf32>, !tgpu.channel<!buffer>
  return
}

// -----

!buffer = !tgpu.memdesc<tensor<16x32xf16>, axis 1, swizzle 64>
func.func @depth() {
  // expected-error @below {{maximum value is 32}}
  %0 = tgpu.channel tma 33 : !tgpu.channel<!buffer>
  return
}

// -----

!buffer = !tgpu.memdesc<tensor<16x32xf16>, axis 1, swizzle 64>
func.func @turn(%x: !buffer) {
  // expected-error @below {{must exchange the last two axes}}
  %0 = tgpu.memdesc_trans %x : !buffer -> !buffer
  return
}

// -----

!buffer = !tgpu.memdesc<tensor<16x32xf16>, axis 1, swizzle 64>
func.func @read(%x: !buffer, %n: i32) {
  // expected-error @below {{a power-of-two part of one axis}}
  %0 = tgpu.local_load %x at %n : !buffer -> tensor<12x32xf16>
  return
}

// -----

!buffer = !tgpu.memdesc<tensor<16x32xf16>, axis 1, swizzle 64>
func.func @lookup(%x: !buffer, %pointers: tensor<8xi32>) {
  // expected-error @below {{must return the buffer's element type}}
  %0 = tgpu.local_gather %x[%pointers] : (!buffer, tensor<8xi32>) -> tensor<8xf32>
  return
}

// -----

func.func @shapes(%a: tensor<16x16xf16>, %b: tensor<32x8xf16>, %c: tensor<16x8xf32>) {
  // expected-error @below {{needs the shapes MxK, KxN and MxN}}
  %0 = tgpu.mma mma_sync %a, %b, %c : tensor<16x16xf16>, tensor<32x8xf16> -> tensor<16x8xf32>
  return
}

// -----

func.func @group(%a: tensor<64x16xf16>, %b: tensor<16x8xf16>, %c: tensor<64x8xf32>) {
  // expected-error @below {{its right operand in a buffer}}
  %0 = tgpu.mma wgmma %a, %b, %c : tensor<64x16xf16>, tensor<16x8xf16> -> tensor<64x8xf32>
  return
}

// -----

!buffer = !tgpu.memdesc<tensor<16x32xf16>, axis 1, swizzle 64>
func.func @warp(%a: tensor<16x16xf16>, %b: !buffer, %c: tensor<16x32xf32>) {
  // expected-error @below {{needs its operands in registers}}
  %0 = tgpu.mma mma_sync %a, %b, %c : tensor<16x16xf16>, !buffer -> tensor<16x32xf32>
  return
}

// -----

func.func @types(%a: tensor<16x16xf64>, %b: tensor<16x8xf64>, %c: tensor<16x8xf64>) {
  // expected-error @below {{has no instruction for 'f64' times 'f64' plus 'f64'}}
  %0 = tgpu.mma mma_sync %a, %b, %c : tensor<16x16xf64>, tensor<16x8xf64> -> tensor<16x8xf64>
  return
}

// -----

func.func @shallow(%a: tensor<16x8xf16>, %b: tensor<8x8xf16>, %c: tensor<16x8xf32>) {
  // expected-error @below {{32 bytes along K}}
  %0 = tgpu.mma mma_sync %a, %b, %c : tensor<16x8xf16>, tensor<8x8xf16> -> tensor<16x8xf32>
  return
}
