// Channels, and the warp partitions that communicate through them.
include "tegula/Dialect/TileGPU/Base.td"

def TileGPU_CopyKind : TileGPU_Enum<"CopyKind", [
  I32EnumAttrCase<"CpAsyncGroup", 0, "cp_async_group">,
  I32EnumAttrCase<"CpAsyncMbarrier", 1, "cp_async_mbarrier">,
  I32EnumAttrCase<"Tma", 2, "tma">,
  I32EnumAttrCase<"RegisterStaged", 3, "register_staged">]>;

def TileGPU_ChannelOp : TileGPU_Op<"channel"> {
  let summary = "allocates a queue of `numStages` buffers";
  let description = [{
    `tgpu.async_copy` fills the buffers, `tgpu.consumer_wait` returns them, and
    `tgpu.consumer_release` frees them, each in the same order. Stage indices and phases appear only
    in the emitted code. `kind` is one of:

    - `cp_async_group`: the consuming threads also copy, with `cp.async`. They synchronize through
      `tgpu.async_commit_group` and `tgpu.async_wait`, and release nothing.
    - `cp_async_mbarrier`: a producer partition copies with `cp.async`. Each stage has a full and an
      empty mbarrier.
    - `tma`: likewise, but one thread issues a TMA load. It is in warp `warp`, modulo the number of
      warps, of a producer partition or of the consumer.
    - `register_staged`: likewise, but a producer computes each tile and writes it with
      `tgpu.producer_store`.

    With `multicast`, a stage is empty once both CTAs of a cluster of two have released it.
  }];
  let arguments = (ins TileGPU_CopyKind:$kind,
                       ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<32>]>:$numStages,
                       UnitAttr:$multicast, DefaultValuedOptionalAttr<I32Attr, "0">:$warp);
  let results = (outs Res<TileGPU_ChannelType, "", [MemAlloc<TileGPU_Shared>]>:$result);
  let assemblyFormat = "$kind $numStages attr-dict `:` type($result)";
  let extraClassDeclaration = [{
    /// The distance between buffers, and the size of all of them with the mbarriers that follow.
    unsigned getStageBytes();
    unsigned getBytes();
    bool hasMbarriers() { return getKind() != CopyKind::CpAsyncGroup; }
  }];
}

def TileGPU_ProducerStoreOp : TileGPU_Op<"producer_store", [TileGPU_WritesShared]> {
  let summary = "acquires the next buffer of a `register_staged` channel, and fills it with a tile";
  let arguments = (ins Tile_Tile:$source, TileGPU_ChannelType:$channel);
  let assemblyFormat = "$source `,` $channel attr-dict `:` type($source) `,` type($channel)";
  let hasVerifier = 1;
}

def TileGPU_ConsumerWaitOp : TileGPU_Op<"consumer_wait", [TileGPU_WritesShared,
    TypesMatchWith<"result is the channel's buffer", "channel", "result",
                   "::llvm::cast<ChannelType>($_self).getBuffer()">]> {
  let summary = "the channel's next buffer, once it is full";
  let description = [{
    With `stage`, returns that buffer of a `cp_async_group` channel instead, any number of times.
  }];
  let arguments = (ins TileGPU_ChannelType:$channel, Optional<I32>:$stage);
  let results = (outs TileGPU_MemDescType:$result);
  let assemblyFormat = "$channel (`at` $stage^)? attr-dict `:` type($channel)";
}

def TileGPU_ConsumerReleaseOp : TileGPU_Op<"consumer_release", [TileGPU_WritesShared]> {
  let summary = "frees the oldest buffer that was waited for, unless `condition` is false";
  let description = [{
    `fenced` says that reads of the buffer may be outstanding. TMA is not ordered after them.
  }];
  let arguments = (ins TileGPU_ChannelType:$channel, Optional<I1>:$condition, UnitAttr:$fenced);
  let assemblyFormat = "$channel (`if` $condition^)? attr-dict `:` type($channel)";
}

def TileGPU_AsyncCommitGroupOp : TileGPU_Op<"async_commit_group", [TileGPU_WritesShared]> {
  let summary = "closes a commit group of copies";
  let assemblyFormat = "attr-dict";
}

def TileGPU_AsyncWaitOp : TileGPU_Op<"async_wait", [TileGPU_WritesShared]> {
  let summary = "waits for all commit groups but the newest `pending`, then for all threads";
  let arguments = (ins I32Attr:$pending, Variadic<TileGPU_ChannelType>:$channels);
  let assemblyFormat = "$pending ($channels^ `:` type($channels))? attr-dict";
}

def TileGPU_OrderBarrierWaitOp : TileGPU_Op<"order_barrier_wait", [TileGPU_WritesShared]> {
  let summary = "waits until the consumer's other warpgroup has arrived at the order barrier";
  let description = [{
    The first warpgroup's first wait succeeds at once. `held` is a buffer that is not released yet.
  }];
  let arguments = (ins TileGPU_MemDescType:$held);
  let assemblyFormat = "`holding` $held attr-dict `:` type($held)";
}

def TileGPU_OrderBarrierArriveOp : TileGPU_Op<"order_barrier_arrive", [TileGPU_WritesShared]> {
  let summary = "lets the consumer's other warpgroup pass the order barrier";
  let assemblyFormat = "attr-dict";
}

def TileGPU_WarpSpecializeOp : TileGPU_Op<"warp_specialize", [RecursiveMemoryEffects, NoTerminator,
                                                              SingleBlock, NoRegionArguments]> {
  let summary = "runs each producer on an extra warpgroup, and the consumer on the kernel's threads";
  let description = [{
    The partitions are any number of `producer` regions, then one `consumer` region.
    `tgpu-assign-resources` sets the attributes. `barriers` has each partition's named barrier.
    `registers`, if present, has each partition's registers per thread, which `setmaxnreg` sets.
    `orderBarrier`, if present, is the first of the two named barriers of the order barrier.
  }];
  let arguments = (ins OptionalAttr<DenseI32ArrayAttr>:$barriers,
                       OptionalAttr<DenseI32ArrayAttr>:$registers,
                       OptionalAttr<ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<14>]>>:$orderBarrier);
  let regions = (region VariadicRegion<SizedRegion<1>>:$partitions);
  let extraClassDeclaration = [{
    ::llvm::MutableArrayRef<::mlir::Region> getProducers() { return getPartitions().drop_back(); }
    ::mlir::Region &getConsumer() { return getPartitions().back(); }
    /// Whether `producer` has no tiles and copies only through TMA, so one lane of each warp suffices.
    static bool isSingleLane(::mlir::Region &producer);
  }];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}
