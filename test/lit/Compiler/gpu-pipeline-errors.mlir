// RUN: tegula-opt %s --split-input-file --gpu-pipeline --verify-diagnostics

// expected-error @below {{must have one block}}
func.func private @declared()

// -----

// expected-error @below {{take scalars}}
func.func @takes_a_tile(%x: tensor<8xf32>) {
  return
}

// -----

// expected-error @below {{an integer of at most 32 bits}}
func.func @wide() attributes {tgpu.stages_hint = 4294967296} {
  return
}

// -----

// expected-error @below {{needs the capability 80, 86, 89 or 90}}
func.func @capability() attributes {tgpu.capability = 75} {
  return
}

// -----

// expected-error @below {{threads is 96, but must be a power of two}}
func.func @threads() attributes {tgpu.config = #tgpu.config<threads = 96>} {
  return
}

// -----

// expected-error @below {{split_k is 0, but must be from 1 to 8}}
func.func @cluster() attributes {tgpu.config = #tgpu.config<split_k = 0>} {
  return
}

// -----

func.func @not_inlined() {
  // expected-error @below {{is not supported in a kernel}}
  func.call @not_inlined() : () -> ()
  return
}

// -----

func.func @index() {
  // expected-error @below {{which is not a scalar, tile or buffer}}
  %0 = arith.constant 0 : index
  return
}
