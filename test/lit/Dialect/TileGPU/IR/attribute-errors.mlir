// RUN: tegula-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{has "tgpu.warps_hint", which must be an integer of at most 32 bits on a function}}
func.func @setting_is_a_string() attributes {tgpu.warps_hint = "4"} {
  return
}

// -----

// expected-error @below {{has "tgpu.config", which must be a #tgpu.config on a function}}
func.func @config_is_an_integer() attributes {tgpu.config = 4} {
  return
}

// -----

// expected-error @below {{has "tgpu.blocks", which must be three host expressions on a function}}
func.func @two_grid_axes() attributes {tgpu.blocks = [1, 1]} {
  return
}

// -----

func.func @tile_loop_is_no_loop() {
  // expected-error @below {{has "tgpu.tile_loop", which must be a unit on an scf.for}}
  tile.barrier {tgpu.tile_loop}
  return
}

// -----

func.func @chunks_are_no_loop() {
  // expected-error @below {{has "tgpu.chunk_count", which must be on an scf.for}}
  tile.barrier {tgpu.chunk_count = 2}
  return
}

// -----

func.func @negative_offset(%x: f32) {
  // expected-error @below {{has "tgpu.offset", which must be a non-negative i32}}
  %sum = tgpu.cluster_reduce %x {tgpu.offset = -16 : i32} : f32
  return
}
