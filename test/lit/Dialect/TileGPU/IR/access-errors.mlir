// RUN: tegula-opt %s --split-input-file --verify-diagnostics

func.func @axes(%x: !tile.ptr<f32>, %s: i64, %n: i32) {
  // expected-error @below {{needs a stride and two bounds for each axis}}
  %0 = tgpu.load %x[%s] from[%n] to[%n] : !tile.ptr<f32> -> tensor<8x8xf32>
  return
}

// -----

func.func @axis(%x: !tile.ptr<f32>, %s: i64, %n: i32) {
  // expected-error @below {{has axis 1, but its rank is 1}}
  %0 = tgpu.load %x[%s] from[%n] to[%n] {axis = 1 : i32} : !tile.ptr<f32> -> tensor<8xf32>
  return
}

// -----

func.func @vector_size(%x: !tile.ptr<f32>, %s: i64, %n: i32) {
  // expected-error @below {{has vectorSize 8, which is not a power of two of at most 16 bytes}}
  %0 = tgpu.load %x[%s] from[%n] to[%n] {vectorSize = 8 : i32} : !tile.ptr<f32> -> tensor<8xf32>
  return
}

// -----

func.func @misspelled_attribute(%x: !tile.ptr<f32>, %s: i64, %n: i32) {
  // expected-error @below {{has no attribute "vector_size"}}
  %0 = tgpu.load %x[%s] from[%n] to[%n] {vector_size = 4 : i32} : !tile.ptr<f32> -> tensor<8xf32>
  return
}

// -----

func.func @mask(%x: !tile.ptr<f32>, %s: i64, %n: i32, %m: tensor<4xi1>) {
  // expected-error @below {{a pointer and a mask that broadcast}}
  %0 = tgpu.load %x[%s] from[%n] to[%n] if %m : tensor<4xi1> : !tile.ptr<f32> -> tensor<8xf32>
  return
}

// -----

func.func @pointee(%x: !tile.ptr<f32>, %s: i64, %n: i32) {
  // expected-error @below {{must access the type pointed to}}
  tgpu.store %n : i32, %x[] from[] to[] : !tile.ptr<f32>
  return
}

// -----

func.func @fill(%x: !tile.ptr<f32>, %s: i64, %n: i32) {
  // expected-error @below {{needs data of the type that it accesses}}
  %0 = tgpu.load else %n : i32, %x[%s] from[%n] to[%n] : !tile.ptr<f32> -> tensor<8xf32>
  return
}

// -----

func.func @operand(%x: !tile.ptr<f32>, %s: i64, %n: i32) {
  // expected-error @below {{needs data of the type that it accesses}}
  %0 = tgpu.atomic add relaxed gpu %n : i32, %x[] from[] to[] : !tile.ptr<f32> -> f32
  return
}

// -----

!channel = !tgpu.channel<!tgpu.memdesc<tensor<8xf32>, axis 0, swizzle 0>>
func.func @register_staged(%x: !tile.ptr<f32>, %s: i64, %n: i32) {
  %channel = tgpu.channel register_staged 2 : !channel
  // expected-error @below {{cannot fill a register_staged channel}}
  tgpu.async_copy %channel : !channel, %x[%s] from[%n] to[%n] : !tile.ptr<f32>
  return
}

// -----

!channel = !tgpu.channel<!tgpu.memdesc<tensor<8xf32>, axis 0, swizzle 0>>
func.func @gather(%x: tensor<8x!tile.ptr<f32>>, %s: i64, %n: i32) {
  %channel = tgpu.channel tma 2 : !channel
  // expected-error @below {{through TMA needs}}
  tgpu.async_copy %channel : !channel, %x[%s] from[%n] to[%n] : tensor<8x!tile.ptr<f32>>
  return
}

// -----

!channel = !tgpu.channel<!tgpu.memdesc<tensor<8xf32>, axis 0, swizzle 0>>
func.func @not_multicast(%x: !tile.ptr<f32>, %s: i64, %n: i32, %same: i1) {
  %channel = tgpu.channel tma 2 : !channel
  // expected-error @below {{only on a multicast channel}}
  tgpu.async_copy multicast_if %same, %channel : !channel, %x[%s] from[%n] to[%n] : !tile.ptr<f32>
  return
}

// -----

func.func @expected_without_xchg(%x: !tile.ptr<i32>, %n: i32) {
  // expected-error @below {{can have an expected value only if its kind is xchg}}
  %0 = tgpu.atomic add relaxed gpu %n : i32, expect %n : i32, %x[] from[] to[] : !tile.ptr<i32> -> i32
  return
}
