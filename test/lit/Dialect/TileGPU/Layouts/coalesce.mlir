// RUN: tegula-opt %s --tgpu-coalesce --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func.func @layouts
func.func @layouts(%x: !tile.ptr<f16>, %stride: i64, %n: i32) {
  // Neighbouring threads take neighbouring runs along the contiguous axis.
  // CHECK: coalesced = #tgpu.layout<8, 16, 32, 64, 128, 256, 512>
  %rows = tgpu.load %x[%stride, %stride] from[%n, %n] to[%n, %n] {axis = 1 : i32, vectorSize = 8 : i32}
      : !tile.ptr<f16> -> tensor<64x64xf16>
  // CHECK: coalesced = #tgpu.layout<512, 1024, 2048, 1, 2, 4, 8>
  %columns = tgpu.load %x[%stride, %stride] from[%n, %n] to[%n, %n] {axis = 0 : i32, vectorSize = 8 : i32}
      : !tile.ptr<f16> -> tensor<64x64xf16>
  // Runs shorten before threads go idle.
  // CHECK: coalesced = #tgpu.layout<2, 4, 8, 16, 32, 64, 0>
  %short = tgpu.load %x[%stride] from[%n] to[%n] {axis = 0 : i32, vectorSize = 8 : i32}
      : !tile.ptr<f16> -> tensor<128xf16>
  return
}
