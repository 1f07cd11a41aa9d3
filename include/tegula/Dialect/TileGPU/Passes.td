// The GPU passes, in the order in which they run.
include "mlir/Pass/PassBase.td"

class GPUPass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::tegula::tgpu::TileGPUDialect"];
}

def ContractFma : GPUPass<"tgpu-contract-fma"> {
  let summary = "Decides, once for all variants, which products and sums become FMAs";
}

def WhileToFor : GPUPass<"tgpu-while-to-for"> {
  let summary = "Precomputes the trip count of a `while` loop with a dot, which makes it a `for` loop";
}

def ModuloToMask : GPUPass<"tgpu-modulo-to-mask"> {
  let summary = "Replaces modulo indexing, as in `rows % M`, by a mask on the loads";
  let description = [{
    Applies where every store that the out-of-range indices reach masks them out. Runs on Tile IR
    accesses, before `tgpu-raise-accesses`.
  }];
}

def RaiseAccesses : GPUPass<"tgpu-raise-accesses"> {
  let summary = "Rewrites every load, store and atomic in structured form";
  let description = [{
    A loop that advances a whole tile by a scalar carries that scalar instead. The strides and the
    alignment that determine the vector size of an access become guards.
  }];
}

def DeduplicateBroadcastLoads : GPUPass<"tgpu-deduplicate-broadcast-loads"> {
  let summary = "Loads an address once if adjacent elements share it";
  let description = [{
    Requires structured accesses. Skips loads that are volatile or have a nonzero `fill`.
  }];
}

def NarrowIndices : GPUPass<"tgpu-narrow-indices"> {
  let summary = "Computes `i64` indices in 32 bits where their ranges allow";
  let description = [{
    Covers divisions, comparisons, loop counters and tiles of offsets. A range that depends on the
    arguments or the grid becomes a guard. No value changes.
  }];
}

def StrengthReduce : GPUPass<"tgpu-strength-reduce"> {
  let summary = "Converts bit fields to floats by bit operations, and narrows index arithmetic";
}

def ChunkReductions : GPUPass<"tgpu-chunk-reductions"> {
  let summary = "Divides a long float reduction loop into chunks, so that split-K cannot change its bits";
  let description = [{
    Requires structured accesses. The chunks depend only on the source and the loop's trip count.
    Does nothing on targets without clusters, or with `tgpu.fixed_order = 0`.
  }];
}

def RelaxAtomics : GPUPass<"tgpu-relax-atomics"> {
  let summary = "Removes the acquire from atomics where no race-free program can depend on it";
  let description = [{
    Requires structured accesses. Changes only atomics whose result is unused.
  }];
}

def MergeInterleaved : GPUPass<"tgpu-merge-interleaved"> {
  let summary = "Merges accesses such as `X[2 * i]` and `X[2 * i + 1]` into one contiguous access";
  let description = [{
    Requires structured accesses. Handles strides of 2, 4 and 8, if one block accesses every offset
    and no aliasing access lies between.
  }];
}

def RealignAccesses : GPUPass<"tgpu-realign-accesses"> {
  let summary = "Rotates 1-D tiles that start at an unaligned address, so that their accesses vectorize";
  let description = [{
    Requires structured accesses, and a kernel without dots whose masks leave the tile's last vector
    unused.
  }];
}

def TileReductions : GPUPass<"tgpu-tile-reductions"> {
  let summary = "Strip-mines 1-D tiles that exceed the registers into loops over chunks";
  let description = [{
    Requires structured accesses. Also combines the slices of each long fixed-order reduction in one
    order, whether or not its tile is strip-mined.
  }];
}

def PromoteToSharedMemory : GPUPass<"tgpu-promote-to-shared-memory"> {
  let summary = "Holds a long row in shared memory for all the loops that sweep it";
}

def ReverseLoopsForLocality : GPUPass<"tgpu-reverse-loops-for-locality"> {
  let summary = "Reverses a second loop over a row, so that it starts at the data that is still cached";
  let description = [{
    Requires structured accesses, and a loop whose iterations are independent.
  }];
}

def Plan : GPUPass<"tgpu-plan"> {
  let summary = "Chooses the kernel's configuration with the cost model";
  let description = [{
    Sets the fields of `tgpu.config` that are absent, and disables those that are illegal for the kernel.
  }];
}

def SplitReduction : GPUPass<"tgpu-split-reduction"> {
  let summary = "Shares a long loop of sums among the blocks of a cluster, if programs are few";
}

def VersionMaskedOps : GPUPass<"tgpu-version-masked-ops"> {
  let summary = "Skips a `where` in the iterations in which its mask selects every element";
  let description = [{
    Applies in loops with a `tile.dot`, to masks that compare affine indices. Runs before
    `convert-tile-to-gpu`.
  }];
}

def OptimizeThreadLocality : GPUPass<"tgpu-optimize-thread-locality"> {
  let summary = "Reduces a dot's rows within each lane first, and moves a running sum's shuffles out of its loop";
}

def DividePerVector : GPUPass<"tgpu-divide-per-vector"> {
  let summary = "Divides once for each group of consecutive indices that share a quotient";
}

def ConvertTileToGPU : GPUPass<"convert-tile-to-gpu"> {
  let summary = "Selects an instruction for each dot, and a memory space for its operands";
  let description = [{
    Requires structured accesses and the thread count. Also lowers the views that are not linear in
    a coordinate's bits to gathers from shared memory, and removes hints.
  }];
}

class SchedulingPass<string name> : GPUPass<name> {
  let options = [Option<"expand", "expand", "bool", "true",
                        "If false, attach each schedule to its ops instead of expanding it">];
}

def Pipeline : SchedulingPass<"tgpu-pipeline"> {
  let summary = "Software pipelining: converts loads to channels that are filled ahead of their use";
  let description = [{
    With warp specialization, producer partitions issue the copies. Otherwise a modulo schedule
    starts each loop's copies some iterations early.
  }];
}

def ExpandSchedule : GPUPass<"tgpu-expand-schedule"> {
  let summary = "Verifies and expands the modulo schedules in `tgpu.schedule` attributes";
}

def ScheduleTiles : GPUPass<"tgpu-schedule-tiles"> {
  let summary = "Gives each program a worker, unless the kernel is persistent already";
}

def Multicast : GPUPass<"tgpu-multicast"> {
  let summary = "Pairs persistent blocks, which then fetch a tile once if both want it";
}

def Prefetch : SchedulingPass<"tgpu-prefetch"> {
  let summary = "Feeds `mma.sync` slice by slice, and reads the first slice one iteration early";
}

def PipelineMma : SchedulingPass<"tgpu-pipeline-mma"> {
  let summary = "Overlaps WGMMAs with the arithmetic of an adjacent iteration";
}

def Coalesce : GPUPass<"tgpu-coalesce"> {
  let summary = "Notes on each access the layout in which it is widest and touches fewest lines";
}

def AssignLayouts : GPUPass<"tgpu-assign-layouts"> {
  let summary = "Assigns every tile a layout by cost, and inserts the remaining conversions";
  let description = [{
    Requires that `convert-tile-to-gpu` has run and that no tile has a layout. Takes the layouts
    from `tgpu-coalesce` as preferences.
  }];
}

def SelectTmaBase : GPUPass<"tgpu-select-tma-base"> {
  let summary = "Selects the pointer argument that is the base address of the kernel's tensor maps";
  let description = [{
    Sets `tgpu.tma_base_argument` if a copy or a store uses TMA. Runs after `tgpu-pipeline`.
  }];
}

def BroadcastLoads : GPUPass<"tgpu-broadcast-loads"> {
  let summary = "Makes one thread load and broadcast where threads could read different values";
  let description = [{
    Requires layouts. Runs before `tgpu-allocate-shared`, because a broadcast needs scratch memory.
  }];
}

def InsertWaits : GPUPass<"tgpu-insert-waits"> {
  let summary = "Waits for each WGMMA as late as possible, and releases its buffers after that";
}

def AllocateShared : GPUPass<"tgpu-allocate-shared"> {
  let summary = "Assigns an offset in shared memory to each buffer, channel and scratch allocation";
  let description = [{
    Requires layouts and the final order of ops. Fails, listing the allocations, if they exceed the
    target's shared memory.
  }];
}

def InsertBarriers : GPUPass<"tgpu-insert-barriers"> {
  let summary = "Inserts the barriers that order accesses to shared and to global memory";
  let description = [{
    Requires layouts and the offsets from `tgpu-allocate-shared`.
  }];
}

def InsertOrderBarriers : GPUPass<"tgpu-insert-order-barriers"> {
  let summary = "Ping-pong: makes two consumer warpgroups alternate on the special function units";
}

def AssignResources : GPUPass<"tgpu-assign-resources"> {
  let summary = "Assigns registers and named barriers to partitions, and sets the cluster size";
}
