// RUN: tegula-opt %s --split-input-file --tgpu-test-backward-slice --verify-diagnostics

// Each result of a loop has its own slice.
func.func @loop(%n: i32) {
  %results:2 = scf.for %i = %n to %n step %n iter_args(%a = %n, %b = %n) -> (i32, i32) : i32 {
    %sum = arith.addi %a, %i : i32
    %scaled = arith.muli %b, %i : i32
    scf.yield %sum, %scaled : i32, i32
  }
  // expected-remark @below {{depends on [scf.for, arith.addi]}}
  %first = arith.subi %results#0, %n {test.query} : i32
  // expected-remark @below {{depends on [scf.for, arith.muli]}}
  %second = arith.subi %results#1, %n {test.query} : i32
  return
}

// -----

func.func @control_dependence(%n: i32) {
  %condition = arith.cmpi slt, %n, %n : i32
  %unrelated = arith.addi %n, %n : i32
  scf.if %condition {
    // expected-remark @below {{depends on [arith.cmpi, scf.if]}}
    tile.barrier {test.query}
  }
  return
}
