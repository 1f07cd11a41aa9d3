// RUN: tegula-opt %s --tgpu-insert-barriers --verify-diagnostics

func.func @no_layouts() {
  // expected-error @below {{has a tile without a layout}}
  %iota = tile.iota : tensor<128xi32>
  return
}
