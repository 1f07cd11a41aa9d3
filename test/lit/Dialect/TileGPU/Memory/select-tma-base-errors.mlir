// RUN: tegula-opt %s --tgpu-select-tma-base --verify-diagnostics

!channel = !tgpu.channel<!tgpu.memdesc<tensor<64xf32>, axis 0, swizzle 0>>
// expected-error @below {{no pointer argument is known to be valid memory}}
func.func @pointer_from_integer(%address: i64, %n: i32, %stride: i64) {
  %x = tile.pointer_cast %address : i64 to !tile.ptr<f32>
  %channel = tgpu.channel tma 2 : !channel
  tgpu.async_copy %channel : !channel, %x[%stride] from[%n] to[%n] {vectorSize = 4 : i32} : !tile.ptr<f32>
  return
}
