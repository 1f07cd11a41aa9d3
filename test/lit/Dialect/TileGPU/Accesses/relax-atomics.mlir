// RUN: tegula-opt %s --split-input-file --tgpu-relax-atomics --verify-diagnostics=only-expected \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @last_access
// CHECK:         tgpu.atomic add acqRel
// CHECK:         tgpu.atomic add release
func.func @last_access(%x: !tile.ptr<i32>, %n: i32) {
  %first = tgpu.atomic add acqRel gpu %n : i32, %x[] from[] to[] : !tile.ptr<i32> -> i32
  %second = tgpu.atomic add acqRel gpu %n : i32, %x[] from[] to[] : !tile.ptr<i32> -> i32
  return
}

// -----

// CHECK-LABEL: func.func @in_loop
// CHECK:         tgpu.atomic add release
// CHECK:         tgpu.atomic add acquire
func.func @in_loop(%x: !tile.ptr<f32>, %value: f32, %first: i32, %n: i32) {
  scf.for %i = %first to %n step %n : i32 {
    %default = tgpu.atomic add acqRel gpu %value : f32, %x[] from[] to[] : !tile.ptr<f32> -> f32
    %explicit = tgpu.atomic add acquire gpu %value : f32, %x[] from[] to[] : !tile.ptr<f32> -> f32
  }
  return
}

// -----

// CHECK-LABEL: func.func @after_polling
// CHECK:         tgpu.atomic add acqRel
func.func @after_polling(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {
  %polled = tgpu.load %x[] from[] to[] {isVolatile} : !tile.ptr<f32> -> f32
  // expected-remark @below {{missed optimization: atomic keeps its acquire}}
  %old = tgpu.atomic add acqRel gpu %polled : f32, %x[] from[] to[] : !tile.ptr<f32> -> f32
  tgpu.store %polled : f32, %y[] from[] to[] : !tile.ptr<f32>
  return
}
