// RUN: tegula-opt %s --split-input-file --tgpu-test-alias --verify-diagnostics

// Without a sample, the arguments are disjoint.
func.func @origins(%x: !tile.ptr<i32>, %y: !tile.ptr<i32>, %n: i32, %flag: i1, %address: i64) {
  tgpu.store %n : i32, %y[] from[] to[] : !tile.ptr<i32>
  // expected-remark @below {{arguments [0], clobbered by nothing}}
  %a = tgpu.load %x[] from[] to[] {test.query} : !tile.ptr<i32> -> i32
  %either = arith.select %flag, %x, %y : !tile.ptr<i32>
  // expected-remark @below {{arguments [0, 1], clobbered by tgpu.store}}
  %b = tgpu.load %either[] from[] to[] {test.query} : !tile.ptr<i32> -> i32
  %unknown = tile.pointer_cast %address : i64 to !tile.ptr<i32>
  // expected-remark @below {{arguments unknown, clobbered by tgpu.store}}
  %c = tgpu.load %unknown[] from[] to[] {test.query} : !tile.ptr<i32> -> i32
  return
}

// -----

func.func @later_store(%x: !tile.ptr<i32>, %n: i32) {
  // expected-remark @below {{clobbered by nothing}}
  %before = tgpu.load %x[] from[] to[] {test.query} : !tile.ptr<i32> -> i32
  scf.for %i = %n to %n step %n : i32 {
    // expected-remark @below {{clobbered by tgpu.store}}
    %in_loop = tgpu.load %x[] from[] to[] {test.query} : !tile.ptr<i32> -> i32
    tgpu.store %n : i32, %x[] from[] to[] : !tile.ptr<i32>
  }
  return
}

// -----

func.func @acquire(%x: !tile.ptr<i32>, %flag: !tile.ptr<i32>, %n: i32) {
  %relaxed = tgpu.atomic add relaxed gpu %n : i32, %flag[] from[] to[] : !tile.ptr<i32> -> i32
  // expected-remark @below {{clobbered by nothing}}
  %a = tgpu.load %x[] from[] to[] {test.query} : !tile.ptr<i32> -> i32
  %acquiring = tgpu.atomic add acquire gpu %n : i32, %flag[] from[] to[] : !tile.ptr<i32> -> i32
  // expected-remark @below {{clobbered by tgpu.atomic}}
  %b = tgpu.load %x[] from[] to[] {test.query} : !tile.ptr<i32> -> i32
  return
}

// -----

// In the sample, %y starts 64 elements after %x in one allocation, so the footprints decide.
func.func @footprints(%x: !tile.ptr<i32>, %y: !tile.ptr<i32>)
    attributes {tgpu.sample = array<i64: 1, 1, 1, 132, 256, 256, 999, 512, 256, 999>} {
  %one = arith.constant 1 : i64
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c65 = arith.constant 65 : i32
  %iota = tile.iota : tensor<128xi32>
  tgpu.store %iota : tensor<128xi32>, %y[%one] from[%c0] to[%c64] : !tile.ptr<i32>
  // expected-remark @below {{clobbered by nothing}}
  %adjacent = tgpu.load %x[%one] from[%c0] to[%c64] {test.query} : !tile.ptr<i32> -> tensor<128xi32>
  // expected-remark @below {{clobbered by tgpu.store}}
  %overlapping = tgpu.load %x[%one] from[%c0] to[%c65] {test.query} : !tile.ptr<i32> -> tensor<128xi32>
  return
}
