// RUN: tegula-opt %s --split-input-file --tgpu-schedule-tiles | FileCheck %s

// CHECK-LABEL: func.func @direct
// CHECK-SAME:    tgpu.blocks
// CHECK:         %[[ID:.*]] = tgpu.program_slot 1
// CHECK:         tgpu.store %[[ID]]
func.func @direct(%x: !tile.ptr<i32>) {
  %id = tile.program_id 1
  tgpu.store %id : i32, %x[] from[] to[] : !tile.ptr<i32>
  return
}

// -----

// CHECK-LABEL: func.func @taller_than_the_hardware
// CHECK:         %[[FIRST:.*]] = tgpu.program_slot 1
// CHECK:         %[[STEP:.*]] = tgpu.num_program_slots 1
// CHECK:         scf.for %[[ID:.*]] = %[[FIRST]] to %{{.*}} step %[[STEP]]
// CHECK:           tgpu.store %[[ID]]
func.func @taller_than_the_hardware(%x: !tile.ptr<i32>)
    attributes {tgpu.sample = array<i64: 1, 65536, 1, 132, 256, 256, 512>} {
  %id = tile.program_id 1
  tgpu.store %id : i32, %x[] from[] to[] : !tile.ptr<i32>
  return
}

// -----

// The last block may have spare workers.
// CHECK-LABEL: func.func @packed
// CHECK:         %[[ID:.*]] = tgpu.program_slot 0
// CHECK:         %[[EXISTS:.*]] = arith.cmpi slt, %[[ID]]
// CHECK:         scf.if %[[EXISTS]]
// CHECK:           tgpu.store %[[ID]]
func.func @packed(%x: !tile.ptr<i32>) attributes {tgpu.config = #tgpu.config<programs_per_cta = 4, threads = 32>} {
  %id = tile.program_id 0
  tgpu.store %id : i32, %x[] from[] to[] : !tile.ptr<i32>
  return
}

// -----

// CHECK-LABEL: func.func @split
// CHECK:         %[[ID:.*]] = arith.divui %{{.*}}, %c4_i32
// CHECK:         tgpu.store %[[ID]]
func.func @split(%x: !tile.ptr<i32>) attributes {tgpu.config = #tgpu.config<split_k = 4>} {
  %id = tile.program_id 0
  tgpu.store %id : i32, %x[] from[] to[] : !tile.ptr<i32>
  return
}
