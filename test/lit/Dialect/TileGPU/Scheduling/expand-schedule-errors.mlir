// RUN: tegula-opt %s --split-input-file --tgpu-expand-schedule --verify-diagnostics

func.func @use_before_definition(%first: i32, %n: i32, %step: i32) {
  scf.for %i = %first to %n step %step : i32 {
    // expected-note @below {{it depends on this op}}
    %a = arith.addi %i, %n {tgpu.schedule = #tgpu.schedule<stage = 1>} : i32
    // expected-error @below {{an op would execute before one that it depends on}}
    %b = arith.muli %a, %n {tgpu.schedule = #tgpu.schedule<order = 1>} : i32
  }
  return
}

// -----

func.func @load_passes_store(%x: !tile.ptr<f32>, %first: i32, %n: i32, %step: i32) {
  scf.for %i = %first to %n step %step : i32 {
    // expected-error @below {{an op would execute before one that it depends on}}
    %value = tgpu.load %x[] from[] to[] : !tile.ptr<f32> -> f32
    %next = arith.negf %value {tgpu.schedule = #tgpu.schedule<stage = 1, order = 1>} : f32
    // expected-note @below {{it depends on this op}}
    tgpu.store %next : f32, %x[] from[] to[] : !tile.ptr<f32>
  }
  return
}

// -----

func.func @long_epilogue(%first: i32, %n: i32, %step: i32) {
  scf.for %i = %first to %n step %step : i32 {
    tile.barrier
    // expected-error @below {{more than one stage follows an op that cannot be speculated}}
    %a = arith.addi %i, %n {tgpu.schedule = #tgpu.schedule<stage = 2>} : i32
  }
  return
}

// -----

!buffer = !tgpu.memdesc<tensor<64xf32>, axis 0, swizzle 0>
!channel = !tgpu.channel<!buffer>
func.func @overwrites_buffer(%x: !tile.ptr<f32>, %stride: i64, %first: i32, %n: i32) {
  %channel = tgpu.channel cp_async_group 2 : !channel
  scf.for %i = %first to %n step %n : i32 {
    // expected-error @below {{an op would execute before one that it depends on}}
    tgpu.async_copy %channel : !channel, %x[%stride] from[%first] to[%n] : !tile.ptr<f32>
    tgpu.async_commit_group
    // expected-note @below {{it depends on this op}}
    tgpu.async_wait 0 %channel : !channel {tgpu.schedule = #tgpu.schedule<stage = 2>}
    %buffer = tgpu.consumer_wait %channel : !channel
  }
  return
}

// -----

!buffer = !tgpu.memdesc<tensor<64xf32>, axis 0, swizzle 0>
!channel = !tgpu.channel<!buffer>
func.func @read_after_release(%first: i32, %n: i32) {
  %channel = tgpu.channel tma 2 : !channel
  scf.for %i = %first to %n step %n : i32 {
    %buffer = tgpu.consumer_wait %channel : !channel
    // expected-note @below {{it depends on this op}}
    %tile = tgpu.local_load %buffer {tgpu.schedule = #tgpu.schedule<order = 2>} : !buffer -> tensor<64xf32>
    // expected-error @below {{an op would execute before one that it depends on}}
    tgpu.consumer_release %channel {tgpu.schedule = #tgpu.schedule<order = 1>} : !channel
  }
  return
}
