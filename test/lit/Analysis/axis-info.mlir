// RUN: tegula-opt %s --split-input-file --tgpu-test-axis-info --verify-diagnostics

// The results are limited to 16.
func.func @views() {
  // expected-remark @below {{divisibility 1, contiguity [16], constancy [1]}}
  %iota = tile.iota {test.query} : tensor<32xi32>
  %row = tile.expand_dims %iota axis 0 : tensor<32xi32> -> tensor<1x32xi32>
  // expected-remark @below {{divisibility 1, contiguity [1, 16], constancy [4, 1]}}
  %rows = tile.broadcast %row {test.query} : tensor<1x32xi32> -> tensor<4x32xi32>
  // expected-remark @below {{divisibility 1, contiguity [16, 1], constancy [1, 4]}}
  %columns = tile.transpose %rows [1, 0] {test.query} : tensor<4x32xi32> -> tensor<32x4xi32>
  return
}

// -----

func.func @arithmetic() {
  %iota = tile.iota : tensor<32xi32>
  %four = arith.constant dense<4> : tensor<32xi32>
  // expected-remark @below {{divisibility 1, contiguity [4], constancy [1]}}
  %sum = arith.addi %iota, %four {test.query} : tensor<32xi32>
  // expected-remark @below {{divisibility 4, contiguity [1], constancy [1]}}
  %scaled = arith.muli %iota, %four {test.query} : tensor<32xi32>
  // expected-remark @below {{divisibility 1, contiguity [1], constancy [4]}}
  %quotient = arith.divsi %iota, %four {test.query} : tensor<32xi32>
  // expected-remark @below {{divisibility 1, contiguity [4], constancy [1]}}
  %remainder = arith.remsi %iota, %four {test.query} : tensor<32xi32>
  return
}

// -----

// In the sample, %x is 4104, which is aligned to 8 bytes, and %n is 24.
func.func @arguments(%x: !tile.ptr<f32>, %n: i32)
    attributes {tgpu.sample = array<i64: 1, 1, 1, 132, 4104, 4096, 8192, 24, 0, 0>} {
  %iota = tile.iota : tensor<32xi32>
  %base = tile.splat %x : tensor<32x!tile.ptr<f32>>
  // expected-remark @below {{divisibility 4, contiguity [2], constancy [1]}}
  %pointers = tile.offset %base, %iota {test.query} : tensor<32x!tile.ptr<f32>>, tensor<32xi32>
  // expected-remark @below {{divisibility 8, contiguity [1], constancy [16]}}
  %limit = tile.splat %n {test.query} : tensor<32xi32>
  // expected-remark @below {{divisibility 1, contiguity [1], constancy [8]}}
  %mask = arith.cmpi slt, %iota, %limit {test.query} : tensor<32xi32>
  return
}

// -----

func.func @induction(%lower: i32, %upper: i32, %step: i32) {
  %initial = arith.constant 48 : i32
  %increment = arith.constant 12 : i32
  // expected-remark @below {{divisibility 4, contiguity [], constancy []}}
  %last = scf.for %i = %lower to %upper step %step iter_args(%offset = %initial) -> i32 : i32 {
    %next = arith.addi %offset, %increment : i32
    scf.yield %next : i32
  } {test.query}
  return
}
