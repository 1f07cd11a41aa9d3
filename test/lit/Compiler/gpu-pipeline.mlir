// From Tile IR to PTX through both named pipelines, for each architecture.
// RUN: tegula-opt %s --tile-pipeline --gpu-pipeline | tegula-translate --to-ptx \
// RUN:   | FileCheck %s --check-prefix=HOPPER
// RUN: sed 's/capability = 90/capability = 80/' %s | tegula-opt --tile-pipeline --gpu-pipeline \
// RUN:   | tegula-translate --to-ptx | FileCheck %s --check-prefix=AMPERE --implicit-check-not=wgmma

// HOPPER:     .target sm_90a
// HOPPER:     .entry square
// HOPPER-DAG: cp.async.bulk.tensor
// HOPPER-DAG: mbarrier.try_wait
// HOPPER-DAG: wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16

// AMPERE:     .target sm_80
// AMPERE:     .entry square
// AMPERE-DAG: cp.async.cg.shared.global
// AMPERE-DAG: ldmatrix
// AMPERE-DAG: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32

!tile = tensor<64x64xf16>
!pointers = tensor<64x64x!tile.ptr<f16>>
!sum = tensor<64x64xf32>

func.func private @block(%x: !tile.ptr<f16>) -> !pointers {
  %iota = tile.iota : tensor<64xi32>
  %column_vector = tile.expand_dims %iota axis 1 : tensor<64xi32> -> tensor<64x1xi32>
  %row_vector = tile.expand_dims %iota axis 0 : tensor<64xi32> -> tensor<1x64xi32>
  %rows = tile.broadcast %column_vector : tensor<64x1xi32> -> tensor<64x64xi32>
  %columns = tile.broadcast %row_vector : tensor<1x64xi32> -> tensor<64x64xi32>
  %pitch = arith.constant dense<4096> : tensor<64x64xi32>
  %starts = arith.muli %rows, %pitch : tensor<64x64xi32>
  %offsets = arith.addi %starts, %columns : tensor<64x64xi32>
  %base = tile.splat %x : !pointers
  %pointers = tile.offset %base, %offsets : !pointers, tensor<64x64xi32>
  return %pointers : !pointers
}

func.func @square(%x: !tile.ptr<f16>, %y: !tile.ptr<f16>, %n: i32)
    attributes {tgpu.capability = 90} {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %zero = arith.constant dense<0.0> : !sum
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !sum : i32 {
    %corner = tile.offset %x, %k : !tile.ptr<f16>, i32
    %from = func.call @block(%corner) : (!tile.ptr<f16>) -> !pointers
    %tile = tile.load %from : !pointers
    %product = tile.dot %tile, %tile, %zero ieee : !tile, !tile -> !sum
    %next = arith.addf %acc, %product : !sum
    scf.yield %next : !sum
  }
  %result = arith.truncf %sum : !sum to !tile
  %to = func.call @block(%y) : (!tile.ptr<f16>) -> !pointers
  tile.store %to, %result : !pointers
  return
}
