// RUN: tegula-opt %s --split-input-file --tgpu-broadcast-loads | FileCheck %s

// Of the plain loads, only the bound that the kernel may overwrite is broadcast.
// CHECK-LABEL: func.func @racing
// CHECK:         tgpu.load {{.*}}{broadcast, isVolatile}
// CHECK-NEXT:    tgpu.load {{.*}}to[] :
// CHECK-NEXT:    tgpu.load {{.*}}{broadcast}
// CHECK-NEXT:    tgpu.load {{.*}}to[] :
func.func @racing(%read: !tile.ptr<i32>, %written: !tile.ptr<i32>) {
  %polled = tgpu.load %read[] from[] to[] {isVolatile} : !tile.ptr<i32> -> i32
  %lower = tgpu.load %read[] from[] to[] : !tile.ptr<i32> -> i32
  %upper = tgpu.load %written[] from[] to[] : !tile.ptr<i32> -> i32
  %data = tgpu.load %written[] from[] to[] : !tile.ptr<i32> -> i32
  scf.for %i = %lower to %upper step %polled : i32 {
    tgpu.store %data : i32, %written[] from[] to[] : !tile.ptr<i32>
  }
  return
}

// -----

// CHECK-LABEL: func.func @divergent
// CHECK-NOT:     {broadcast
func.func @divergent(%x: !tile.ptr<i32>, %n: i32) {
  %thread = tile.inline_ptx "mov.u32 $0, %tid.x;"() {constraints = "=r", pack = 1 : i32, pure} : () -> i32
  %own = tile.offset %x, %thread : !tile.ptr<i32>, i32
  %bound = tgpu.load %own[] from[] to[] {isVolatile} : !tile.ptr<i32> -> i32
  scf.for %i = %n to %bound step %n : i32 {
    %polled = tgpu.load %x[] from[] to[] {isVolatile} : !tile.ptr<i32> -> i32
    tgpu.store %polled : i32, %x[] from[] to[] : !tile.ptr<i32>
  }
  return
}
