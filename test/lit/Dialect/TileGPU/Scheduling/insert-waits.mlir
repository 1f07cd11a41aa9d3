// RUN: tegula-opt %s --split-input-file --tgpu-insert-waits | FileCheck %s

// Each iteration waits for the previous one's WGMMA, and releases its buffer.
// CHECK-LABEL: func.func @stays_in_flight
// CHECK:         %[[SUM:.*]] = scf.for
// CHECK:           tgpu.mma
// CHECK-NEXT:      tgpu.mma_wait 1()
// CHECK:           tgpu.consumer_release %{{.*}} if
// CHECK:           scf.yield
// CHECK:         tgpu.mma_wait 0(%[[SUM]] :
// CHECK:         tgpu.consumer_release %{{.*}} if
!buffer = !tgpu.memdesc<tensor<64x64xf16>, axis 1, swizzle 128>
!channel = !tgpu.channel<!buffer>
!sum = tensor<64x64xf32>
func.func @stays_in_flight(%first: i32, %n: i32, %step: i32) {
  %channel = tgpu.channel tma 3 : !channel
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %i = %first to %n step %step iter_args(%acc = %zero) -> !sum : i32 {
    %tile = tgpu.consumer_wait %channel : !channel
    %next = tgpu.mma wgmma %tile, %tile, %acc : !buffer, !buffer -> !sum
    tgpu.consumer_release %channel : !channel
    scf.yield %next : !sum
  }
  return
}

// -----

// CHECK-LABEL: func.func @result_is_used
// CHECK:         %[[PENDING:.*]] = tgpu.mma
// CHECK-NEXT:    arith.addf
// CHECK-NEXT:    %[[RESULT:.*]] = tgpu.mma_wait 0(%[[PENDING]] :
// CHECK-NEXT:    tgpu.consumer_release
// CHECK-NEXT:    arith.mulf %[[RESULT]]
!buffer = !tgpu.memdesc<tensor<64x64xf16>, axis 1, swizzle 128>
!channel = !tgpu.channel<!buffer>
!sum = tensor<64x64xf32>
func.func @result_is_used(%first: i32, %n: i32, %step: i32) {
  %channel = tgpu.channel tma 3 : !channel
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %i = %first to %n step %step iter_args(%acc = %zero) -> !sum : i32 {
    %tile = tgpu.consumer_wait %channel : !channel
    %next = tgpu.mma wgmma %tile, %tile, %acc : !buffer, !buffer -> !sum
    tgpu.consumer_release %channel : !channel
    %other = arith.addf %zero, %zero : !sum
    %scaled = arith.mulf %next, %other : !sum
    scf.yield %scaled : !sum
  }
  return
}

// -----

// The `select` joins the branch, so only the iterations that take it wait for their own WGMMA.
// CHECK-LABEL: func.func @reset_after_use
// CHECK:           %[[PENDING:.*]] = tgpu.mma
// CHECK-NEXT:      arith.cmpi
// CHECK-NEXT:      tgpu.mma_wait 1()
// CHECK:           %[[NEXT:.*]] = scf.if
// CHECK-NEXT:        %[[RESULT:.*]] = tgpu.mma_wait 0(%[[PENDING]] :
// CHECK-NEXT:        tile.print "" %[[RESULT]]
// CHECK:           else
// CHECK-NEXT:        scf.yield %[[PENDING]]
// CHECK-NOT:       arith.select
// CHECK:           scf.yield %[[NEXT]]
!buffer = !tgpu.memdesc<tensor<64x64xf16>, axis 1, swizzle 128>
!channel = !tgpu.channel<!buffer>
!sum = tensor<64x64xf32>
func.func @reset_after_use(%first: i32, %n: i32, %step: i32) {
  %channel = tgpu.channel tma 3 : !channel
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %i = %first to %n step %step iter_args(%acc = %zero) -> !sum : i32 {
    %tile = tgpu.consumer_wait %channel : !channel
    %product = tgpu.mma wgmma %tile, %tile, %acc : !buffer, !buffer -> !sum
    tgpu.consumer_release %channel : !channel
    %last = arith.cmpi eq, %i, %step : i32
    %next = arith.select %last, %zero, %product : !sum
    scf.if %last {
      tile.print "" %product : !sum {isSigned = array<i1: true>}
    }
    scf.yield %next : !sum
  }
  return
}

// -----

// CHECK-LABEL: func.func @reset_before_use
// CHECK:         scf.for {{.*}} iter_args(%[[CARRIED:[a-z0-9]+]] =
// CHECK:           %[[START:.*]] = scf.if
// CHECK-NEXT:        tgpu.mma_wait 0(%[[CARRIED]] :
// CHECK:           tgpu.mma wgmma %{{.*}}, %[[START]]
// CHECK-NEXT:      tgpu.mma_wait 1()
!buffer = !tgpu.memdesc<tensor<64x64xf16>, axis 1, swizzle 128>
!channel = !tgpu.channel<!buffer>
!sum = tensor<64x64xf32>
func.func @reset_before_use(%first: i32, %n: i32, %step: i32) {
  %channel = tgpu.channel tma 3 : !channel
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %i = %first to %n step %step iter_args(%acc = %zero) -> !sum : i32 {
    %restarts = arith.cmpi eq, %i, %step : i32
    %start = arith.select %restarts, %zero, %acc : !sum
    %tile = tgpu.consumer_wait %channel : !channel
    %next = tgpu.mma wgmma %tile, %tile, %start : !buffer, !buffer -> !sum
    tgpu.consumer_release %channel : !channel
    scf.yield %next : !sum
  }
  return
}

// -----

// At most one release is pending when a chain takes its channel's next buffer.
// CHECK-LABEL: func.func @chain
// CHECK:         tgpu.mma wgmma
// CHECK-NEXT:    tgpu.consumer_wait
// CHECK-NEXT:    tgpu.mma wgmma
// CHECK-NEXT:    tgpu.mma_wait 1()
// CHECK-NEXT:    tgpu.consumer_release
// CHECK-NEXT:    tgpu.consumer_wait
!buffer = !tgpu.memdesc<tensor<64x64xf16>, axis 1, swizzle 128>
!channel = !tgpu.channel<!buffer>
!sum = tensor<64x64xf32>
func.func @chain() {
  %channel = tgpu.channel tma 2 : !channel
  %sum0 = arith.constant dense<0.0> : !sum
  %tile0 = tgpu.consumer_wait %channel : !channel
  %sum1 = tgpu.mma wgmma %tile0, %tile0, %sum0 : !buffer, !buffer -> !sum
  tgpu.consumer_release %channel : !channel
  %tile1 = tgpu.consumer_wait %channel : !channel
  %sum2 = tgpu.mma wgmma %tile1, %tile1, %sum1 : !buffer, !buffer -> !sum
  tgpu.consumer_release %channel : !channel
  %tile2 = tgpu.consumer_wait %channel : !channel
  %sum3 = tgpu.mma wgmma %tile2, %tile2, %sum2 : !buffer, !buffer -> !sum
  tgpu.consumer_release %channel : !channel
  return
}
