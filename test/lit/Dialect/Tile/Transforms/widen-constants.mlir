// RUN: tegula-opt %s --tile-pipeline | FileCheck %s

// CHECK-LABEL: @constants_wrap
// CHECK: arith.muli %{{.*}}, %c4294967296_i64
func.func @constants_wrap(%p: !tile.ptr<i8>, %i: i32) -> !tile.ptr<i8> {
  %c = arith.constant 65536 : i32
  %0 = arith.muli %i, %c : i32
  %1 = arith.muli %0, %c : i32
  %2 = tile.offset %p, %1 : !tile.ptr<i8>, i32
  return %2 : !tile.ptr<i8>
}
