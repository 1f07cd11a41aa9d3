// RUN: tegula-opt %s --tgpu-insert-order-barriers --verify-diagnostics

func.func @no_layouts() attributes {tgpu.config = #tgpu.config<threads = 256>} {
  // expected-error @below {{has a tile without a layout}}
  %iota = tile.iota : tensor<128xi32>
  return
}
