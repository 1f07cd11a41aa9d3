// RUN: tegula-opt %s --split-input-file --tgpu-expand-schedule | FileCheck %s

// The load runs two iterations ahead, masked by its own counter. Its result has two older versions.
// CHECK-LABEL: func.func @speculative_load
// CHECK:         %[[RUNS:.*]] = arith.cmpi slt, %arg1, %arg2
// CHECK:         %[[FIRST:.*]] = tgpu.load {{.*}} if %[[RUNS]]
// CHECK:         %[[SECOND:.*]] = tgpu.load {{.*}} if %
// CHECK:         scf.for {{.*}} iter_args(%[[NEWER:[a-z0-9]+]] = %[[SECOND]], %[[OLDER:[a-z0-9]+]] = %[[FIRST]],
// CHECK:           %[[THIRD:.*]] = tgpu.load {{.*}} if %
// CHECK:           tile.print "" %[[OLDER]]
// CHECK:           scf.yield %[[THIRD]], %[[NEWER]],
// CHECK-NOT:     tile.print
func.func @speculative_load(%x: !tile.ptr<f32>, %first: i32, %n: i32, %step: i32) {
  scf.for %i = %first to %n step %step : i32 {
    %pointer = tile.offset %x, %i {tgpu.schedule = #tgpu.schedule<order = 0>} : !tile.ptr<f32>, i32
    %value = tgpu.load %pointer[] from[] to[] : !tile.ptr<f32> -> f32
    %marker = arith.negf %value {tgpu.schedule = #tgpu.schedule<stage = 2, order = 1>} : f32
    tile.print "" %value : f32 {isSigned = array<i1: true>}
  }
  return
}

// -----

// Stage 0 has a side effect, so stage 1 gets an epilogue. It sees the previous induction variable.
// CHECK-LABEL: func.func @epilogue
// CHECK:         %[[RESULT:.*]] = scf.if
// CHECK-NEXT:      tile.print "" %arg0
// CHECK:           %[[LOOP:.*]]:2 = scf.for %[[I:[a-z0-9]+]] = {{.*}} iter_args(%[[SUM:[a-z0-9]+]] = %arg2, %[[PREVIOUS:[a-z0-9]+]] = %arg0)
// CHECK-NEXT:        %[[NEXT:.*]] = arith.addi %[[SUM]], %[[PREVIOUS]]
// CHECK-NEXT:        tile.print "" %[[I]]
// CHECK-NEXT:        scf.yield %[[NEXT]], %[[I]]
// CHECK:           %[[LAST:.*]] = arith.addi %[[LOOP]]#0, %[[LOOP]]#1
// CHECK-NEXT:      scf.yield %[[LAST]]
// CHECK:         else
// CHECK-NEXT:      scf.yield %arg2
// CHECK:         tile.print "" %[[RESULT]]
func.func @epilogue(%first: i32, %n: i32, %step: i32) {
  %sum = scf.for %i = %first to %n step %step iter_args(%partial = %step) -> i32 : i32 {
    tile.print "" %i : i32 {isSigned = array<i1: true>, tgpu.schedule = #tgpu.schedule<order = 1>}
    %next = arith.addi %partial, %i {tgpu.schedule = #tgpu.schedule<stage = 1>} : i32
    scf.yield %next : i32
  }
  tile.print "" %sum : i32 {isSigned = array<i1: true>}
  return
}

// -----

// A speculative stage advances its argument once too often, so the result is the older version.
// CHECK-LABEL: func.func @result_of_speculative_stage
// CHECK:         %[[ONCE:.*]] = arith.muli %arg2, %arg2
// CHECK:         %[[LOOP:.*]]:{{[0-9]+}} = scf.for {{.*}} iter_args(%{{.*}} = %[[ONCE]], %{{[a-z0-9]+}} = %arg2,
// CHECK:         tile.print "" %[[LOOP]]#1
func.func @result_of_speculative_stage(%first: i32, %n: i32, %step: i32) {
  %power = scf.for %i = %first to %n step %step iter_args(%partial = %step) -> i32 : i32 {
    %next = arith.muli %partial, %step : i32
    %negated = arith.subi %first, %i {tgpu.schedule = #tgpu.schedule<stage = 1, order = 1>} : i32
    scf.yield %next : i32
  }
  tile.print "" %power : i32 {isSigned = array<i1: true>}
  return
}

// -----

// Stage 0 reads an argument that stage 1 has updated earlier in the same step.
// CHECK-LABEL: func.func @recurrence_across_stages
// CHECK:         scf.if
// CHECK-NEXT:      tile.print "" %arg2
// CHECK:           scf.for
// CHECK-NEXT:        %[[NEXT:.*]] = arith.muli
// CHECK-NEXT:        tile.print "" %[[NEXT]]
func.func @recurrence_across_stages(%first: i32, %n: i32, %step: i32) {
  scf.for %i = %first to %n step %step iter_args(%partial = %step) -> i32 : i32 {
    tile.print "" %partial : i32
        {isSigned = array<i1: true>, tgpu.schedule = #tgpu.schedule<order = 1>}
    %next = arith.muli %partial, %step {tgpu.schedule = #tgpu.schedule<stage = 1>} : i32
    scf.yield %next : i32
  }
  return
}
