// The GPU dialect, its layout attribute and its types.
#ifndef TEGULA_DIALECT_TILEGPU_BASE
#define TEGULA_DIALECT_TILEGPU_BASE

include "tegula/Dialect/Tile/Base.td"

def TileGPU_Dialect : Dialect {
  let name = "tgpu";
  let cppNamespace = "::tegula::tgpu";
  let summary = "How the threads of a CTA execute a program";
  let description = [{
    GPU IR keeps the elementwise, shape and combining ops of Tile IR, and replaces memory accesses
    and dots. Tiles get their layouts late, after warp specialization and software pipelining.

    The dialect also defines and verifies these attributes on other dialects' ops:

    | Attribute | On | Meaning |
    |---|---|---|
    | `tgpu.capability` and the other settings of `Kernel.h` | The kernel | Compile options, and results of passes |
    | `tgpu.config` | The kernel | Its `#tgpu.config` |
    | `tgpu.blocks` | The kernel | The CUDA grid, as three host expressions |
    | `tgpu.tile_loop` | `scf.for` | Each iteration runs another program |
    | `tgpu.chunk_count` | `scf.for` | Each iteration is a split-K chunk; their number as a host expression |
    | `tgpu.offset` | An op that uses shared memory | The byte offset of its allocation |
  }];
  let dependentDialects = ["::tegula::tile::TileDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

def TileGPU_LayoutAttr : AttrDef<TileGPU_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "how a tile is distributed over threads";
  let description = [{
    For each bit of the thread index, the row-major offset that it selects in the tile's padded
    shape, or 0 if the tile is replicated along that bit. In `#tgpu.layout<8, 16, 32, 64, 128>` each
    of 32 threads has eight adjacent elements.
  }];
  let parameters = (ins OptionalArrayRefParameter<"uint32_t">:$threads);
  let assemblyFormat = "`<` (`>`) : ($threads^ `>`)?";
  let genVerifyDecl = 1;
}

def TileGPU_KernelConfigAttr : AttrDef<TileGPU_Dialect, "KernelConfig"> {
  let mnemonic = "config";
  let summary = "the decisions that concern a whole kernel";
  let description = [{
    Lists the fields that are set, as in `#tgpu.config<threads = 64, num_stages = 3>`.
    KernelConfig.h describes them.
  }];
  let parameters = (ins ArrayRefParameter<"int32_t">:$values);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def TileGPU_ScheduleAttr : AttrDef<TileGPU_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "when and where an op executes in a software pipeline";
  let description = [{
    Step `t` of a pipelined loop executes its ops by increasing `order`, each for iteration
    `t - stage`. `partition` is 0 for the consumer, and `p` for the `p`-th producer.
  }];
  let parameters = (ins DefaultValuedParameter<"unsigned", "0">:$stage,
                        DefaultValuedParameter<"unsigned", "0">:$order,
                        DefaultValuedParameter<"unsigned", "0">:$partition);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def TileGPU_MemDescType : TypeDef<TileGPU_Dialect, "MemDesc"> {
  let mnemonic = "memdesc";
  let summary = "a tile in shared memory, which does not change while it is in use";
  let description = [{
    `axis` is contiguous, in swizzle atoms that are `swizzle` bytes wide. Padding is zero.
  }];
  let parameters = (ins "::mlir::RankedTensorType":$tile, "unsigned":$axis, "unsigned":$swizzle);
  let assemblyFormat = "`<` $tile `,` `axis` $axis `,` `swizzle` $swizzle `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// A buffer for `tile` with the widest swizzle that its shape allows.
    static MemDescType swizzled(::mlir::Type tile, unsigned axis);
    ::tegula::PaddedShape getPaddedShape() const;
    ::tegula::LinearMap getOffsets() const;
    unsigned getBytes() const;
    unsigned getAlignment() const;
  }];
}

def TileGPU_ChannelType : TypeDef<TileGPU_Dialect, "Channel"> {
  let mnemonic = "channel";
  let summary = "a multi-stage buffer, whose stages are filled and consumed in order";
  let parameters = (ins "MemDescType":$buffer);
  let assemblyFormat = "`<` qualified($buffer) `>`";
}

class TileGPU_Enum<string name, list<I32EnumAttrCase> cases> : I32EnumAttr<name, name, cases> {
  let cppNamespace = "::tegula::tgpu";
}

class TileGPU_Op<string mnemonic, list<Trait> traits = []> : Op<TileGPU_Dialect, mnemonic, traits>;

def TileGPU_Shared : Resource<"::tegula::tgpu::SharedMemory">;
def TileGPU_ReadsShared : MemoryEffects<[MemRead<TileGPU_Shared>]>;
def TileGPU_WritesShared : MemoryEffects<[MemRead<TileGPU_Shared>, MemWrite<TileGPU_Shared>]>;

#endif // TEGULA_DIALECT_TILEGPU_BASE
