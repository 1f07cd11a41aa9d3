// RUN: tegula-opt %s --split-input-file --tgpu-test-tma-legality --verify-diagnostics

!tile = tensor<64x64xf16>
func.func @loads(%x: !tile.ptr<f16>, %stride: i64, %strides: !tile.ptr<i64>) {
  %one = arith.constant 1 : i64
  %c0 = arith.constant 0 : i32
  %c60 = arith.constant 60 : i32
  %c64 = arith.constant 64 : i32
  // expected-remark @below {{TMA is legal}}
  %legal = tgpu.load %x[%stride, %one] from[%c0, %c0] to[%c60, %c64]
      {axis = 1 : i32, vectorSize = 8 : i32, test.query} : !tile.ptr<f16> -> !tile
  // expected-remark @below {{TMA is illegal: its rows are not contiguous and aligned to 16 bytes}}
  %unaligned = tgpu.load %x[%stride, %one] from[%c0, %c0] to[%c64, %c64]
      {axis = 1 : i32, vectorSize = 4 : i32, test.query} : !tile.ptr<f16> -> !tile
  // expected-remark @below {{TMA is illegal: its rows may end between multiples of 16 bytes}}
  %partial = tgpu.load %x[%stride, %one] from[%c0, %c0] to[%c64, %c60]
      {axis = 1 : i32, partialTail, vectorSize = 8 : i32, test.query} : !tile.ptr<f16> -> !tile
  %loaded_stride = tgpu.load %strides[] from[] to[] : !tile.ptr<i64> -> i64
  // expected-remark @below {{TMA is illegal: a stride is not a positive number that is known at launch}}
  %unknown = tgpu.load %x[%loaded_stride, %one] from[%c0, %c0] to[%c64, %c64]
      {axis = 1 : i32, vectorSize = 8 : i32, test.query} : !tile.ptr<f16> -> !tile
  %pointers = tile.splat %x : tensor<64x1x!tile.ptr<f16>>
  // expected-remark @below {{TMA is illegal: its addresses or its mask are not affine}}
  %gathered = tgpu.load %pointers[%stride, %one] from[%c0, %c0] to[%c64, %c64]
      {axis = 1 : i32, vectorSize = 8 : i32, test.query} : tensor<64x1x!tile.ptr<f16>> -> !tile
  return
}
