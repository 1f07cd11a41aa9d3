// RUN: tegula-opt %s --split-input-file --tgpu-allocate-shared --verify-diagnostics

!channel = !tgpu.channel<!tgpu.memdesc<tensor<128x128xf16>, axis 1, swizzle 128>>
// expected-error @below {{out of shared memory: the kernel needs 131072 bytes, and the GPU has 101376}}
func.func @too_many_stages() attributes {tgpu.capability = 86} {
  // expected-note @below {{131072 bytes for a multi-stage buffer}}
  %channel = tgpu.channel cp_async_group 4 : !channel
  return
}

// -----

func.func @no_layouts() {
  // expected-error @below {{has a tile without a layout}}
  %iota = tile.iota : tensor<128xi32>
  return
}
