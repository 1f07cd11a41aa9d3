// RUN: tegula-opt %s --split-input-file --tgpu-plan | FileCheck %s

// CHECK-LABEL: func.func @notices_its_threads
// CHECK-SAME:    threads = 512
func.func @notices_its_threads() attributes {tgpu.warps_hint = 16} {
  %thread = tile.inline_ptx "mov.u32 $0, %tid.x;"() {constraints = "=r", pack = 1 : i32, pure} : () -> i32
  return
}

// -----

// CHECK-LABEL: func.func @sensible_hint
// CHECK-SAME:    threads = 256
func.func @sensible_hint(%x: !tile.ptr<i32>) attributes {tgpu.warps_hint = 8} {
  %c0 = arith.constant 0 : i32
  %end = arith.constant 4096 : i32
  %one = arith.constant 1 : i64
  %iota = tile.iota : tensor<4096xi32>
  tgpu.store %iota : tensor<4096xi32>, %x[%one] from[%c0] to[%end] : !tile.ptr<i32>
  return
}

// -----

// CHECK-LABEL: func.func @too_few_warps
// CHECK-SAME:    threads = {{256|512|1024}}
func.func @too_few_warps(%x: !tile.ptr<i32>) attributes {tgpu.warps_hint = 1} {
  %c0 = arith.constant 0 : i32
  %end = arith.constant 32768 : i32
  %one = arith.constant 1 : i64
  %iota = tile.iota : tensor<32768xi32>
  tgpu.store %iota : tensor<32768xi32>, %x[%one] from[%c0] to[%end] : !tile.ptr<i32>
  return
}

// -----

// CHECK-LABEL: func.func @too_many_warps
// CHECK-SAME:    threads = {{4|8|16|32}},
func.func @too_many_warps(%x: !tile.ptr<i32>) attributes {tgpu.warps_hint = 32} {
  %c0 = arith.constant 0 : i32
  %end = arith.constant 32 : i32
  %one = arith.constant 1 : i64
  %iota = tile.iota : tensor<32xi32>
  tgpu.store %iota : tensor<32xi32>, %x[%one] from[%c0] to[%end] : !tile.ptr<i32>
  return
}

// -----

// CHECK-LABEL: func.func @many_small_programs
// CHECK-SAME:    threads = {{4|8|16|32}}, programs_per_cta = {{[0-9]+}}
func.func @many_small_programs(%x: !tile.ptr<i32>) attributes {
    tgpu.sample = array<i64: 1000000, 1, 1, 132, 256, 256, 512>} {
  %c0 = arith.constant 0 : i32
  %end = arith.constant 16 : i32
  %one = arith.constant 1 : i64
  %iota = tile.iota : tensor<16xi32>
  tgpu.store %iota : tensor<16xi32>, %x[%one] from[%c0] to[%end] : !tile.ptr<i32>
  return
}
