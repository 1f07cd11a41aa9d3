// RUN: tegula-opt %s --split-input-file --tgpu-test-integer-range --verify-diagnostics

func.func @static(%loaded: i8) {
  // expected-remark @below {{range [0, 63], fits i32, new guards 0}}
  %iota = tile.iota {test.query} : tensor<64xi32>
  // expected-remark @below {{range [-128, 127], fits i32, new guards 0}}
  %extended = arith.extsi %loaded {test.query} : i8 to i64
  %eight = arith.constant 8 : i64
  // expected-remark @below {{range [-7, 7], fits i32, new guards 0}}
  %remainder = arith.remsi %extended, %eight {test.query} : i64
  return
}

// -----

func.func @sum_may_wrap(%n: i32) {
  %mask = arith.constant 2147483647 : i32
  %one = arith.constant 1 : i32
  %index = arith.andi %n, %mask : i32
  // expected-remark @below {{range [-2147483648, 2147483647]}}
  %wrapping = arith.addi %index, %one {test.query} : i32
  // expected-remark @below {{range [1, 2147483647]}}
  %exact = arith.addi %index, %one overflow<nsw> {test.query} : i32
  return
}

// -----

// The sample has 2^21 programs.
func.func @guard_on_grid() attributes {tgpu.sample = array<i64: 2097152, 1, 1, 132>} {
  %id = tile.program_id 0
  %wide_id = arith.extsi %id : i32 to i64
  %small = arith.constant 1024 : i64
  %large = arith.constant 2048 : i64
  // expected-remark @below {{range [0, 2199023253504], fits i32, new guards 1}}
  %fitting = arith.muli %wide_id, %small {test.query} : i64
  // expected-remark @below {{range [0, 4398046507008], may not fit i32}}
  %overflowing = arith.muli %wide_id, %large {test.query} : i64
  return
}

// -----

func.func @recurrence() {
  %zero = arith.constant 0 : i32
  %three = arith.constant 3 : i32
  %ten = arith.constant 10 : i32
  // expected-remark @below {{range [0, 40], fits i32}}
  %total = scf.for %i = %zero to %ten step %three iter_args(%sum = %zero) -> i32 : i32 {
    // expected-remark @below {{range [0, 9], fits i32}}
    %index = arith.addi %i, %zero {test.query} : i32
    %next = arith.addi %sum, %ten : i32
    scf.yield %next : i32
  } {test.query}
  return
}
