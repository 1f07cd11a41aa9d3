// RUN: tegula-opt %s --split-input-file --tgpu-test-uniformity --verify-diagnostics

// A remark lists the results of its op, then the arguments of its regions.
func.func @operands(%x: !tile.ptr<i32>, %n: i32) {
  %tid = tile.inline_ptx "mov.u32 $0, %tid.x;"() {constraints = "=r", pack = 1 : i32, pure} : () -> i32
  // expected-remark @below {{convergent [varying]}}
  %pointer = tile.offset %x, %tid {test.query} : !tile.ptr<i32>, i32
  // expected-remark @below {{convergent [varying]}}
  %loaded = tgpu.load %pointer[] from[] to[] {test.query} : !tile.ptr<i32> -> i32
  // expected-remark @below {{convergent [uniform]}}
  %polled = tgpu.load %x[] from[] to[] {isVolatile, test.query} : !tile.ptr<i32> -> i32
  // expected-remark @below {{convergent [uniform]}}
  %old = tgpu.atomic add relaxed gpu %tid : i32, %pointer[] from[] to[] {test.query} : !tile.ptr<i32> -> i32
  // expected-remark @below {{convergent [uniform]}}
  %pure = tile.inline_ptx "brev.b32 $0, $1;"(%n)
      {constraints = "=r,r", pack = 1 : i32, pure, test.query} : (i32) -> i32
  // expected-remark @below {{convergent [varying]}}
  %impure = tile.inline_ptx "brev.b32 $0, $1;"(%n)
      {constraints = "=r,r", pack = 1 : i32, test.query} : (i32) -> i32
  return
}

// -----

func.func @branches(%x: !tile.ptr<i32>, %n: i32, %flag: i1) {
  %tid = tile.inline_ptx "mov.u32 $0, %tid.x;"() {constraints = "=r", pack = 1 : i32, pure} : () -> i32
  %is_first = arith.cmpi slt, %tid, %n : i32
  // expected-remark @below {{convergent [uniform, varying]}}
  %a:2 = scf.if %flag -> (i32, i32) {
    scf.yield %n, %n : i32, i32
  } else {
    scf.yield %n, %tid : i32, i32
  } {test.query}
  // expected-remark @below {{divergent [varying]}}
  %b = scf.if %is_first -> i32 {
    // expected-remark @below {{convergent [uniform]}}
    %sum = arith.addi %n, %n {test.query} : i32
    // expected-remark @below {{convergent [varying]}}
    %polled = tgpu.load %x[] from[] to[] {isVolatile, test.query} : !tile.ptr<i32> -> i32
    scf.yield %sum : i32
  } else {
    scf.yield %n : i32
  } {test.query}
  return
}

// -----

func.func @loops(%n: i32, %flag: i1) {
  %tid = tile.inline_ptx "mov.u32 $0, %tid.x;"() {constraints = "=r", pack = 1 : i32, pure} : () -> i32
  %is_first = arith.cmpi slt, %tid, %n : i32
  // expected-remark @below {{convergent [varying, varying, uniform, uniform, varying, varying, uniform]}}
  %a:3 = scf.for %i = %n to %n step %n iter_args(%p = %n, %q = %n, %r = %n) -> (i32, i32, i32) : i32 {
    scf.yield %q, %tid, %i : i32, i32, i32
  } {test.query}
  // expected-remark @below {{divergent [varying, uniform, uniform]}}
  %b = scf.for %i = %n to %tid step %n iter_args(%p = %n) -> i32 : i32 {
    scf.yield %i : i32
  } {test.query}
  // expected-remark @below {{divergent [varying]}}
  scf.for %i = %tid to %n step %n : i32 {
  } {test.query}
  // expected-remark @below {{divergent [varying, uniform, varying, uniform]}}
  %c = scf.while (%p = %n, %continues = %flag) : (i32, i1) -> i32 {
    scf.condition(%continues) %p : i32
  } do {
  ^bb0(%q: i32):
    scf.yield %q, %is_first : i32, i1
  } attributes {test.query}
  return
}
