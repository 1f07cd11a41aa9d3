// Ops within a CTA: layouts, shared memory and tensor cores.
include "tegula/Dialect/TileGPU/Base.td"

class TileGPU_SlotOp<string mnemonic> : TileGPU_Op<mnemonic, [Pure]> {
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}

def TileGPU_ProgramSlotOp : TileGPU_SlotOp<"program_slot"> {
  let summary = "the index of this program slot along an axis of the CUDA grid";
  let description = [{ A program slot is a CTA or, with several programs per CTA, a part of one. }];
}

def TileGPU_NumProgramSlotsOp : TileGPU_SlotOp<"num_program_slots"> {
  let summary = "the number of program slots along an axis of the CUDA grid";
}

def TileGPU_ConvertLayoutOp : TileGPU_Op<"convert_layout", [Pure, SameOperandsAndResultShape,
                                               SameOperandsAndResultElementType]> {
  let summary = "the same tile in another layout";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def TileGPU_RotateOp : TileGPU_Op<"rotate", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "`result[i] = source[(i + shift) % size]`, for a 1-D tile of a power-of-two size";
  let arguments = (ins Tile_Tile:$source, I32:$shift);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source `by` $shift attr-dict `:` type($source)";
  let extraClassDeclaration = [{
    /// Whether the even and the odd elements pass through shared memory one after the other.
    bool hasTwoRounds();
    unsigned getBufferBytes();
  }];
  let hasVerifier = 1;
}

def TileGPU_ClusterReduceOp : TileGPU_Op<"cluster_reduce", [TileGPU_WritesShared, Elementwise,
                                                      SameOperandsAndResultType]> {
  let summary = "the sum of a value over the CTAs of the cluster, in rank order";
  let description = [{ This completes split-K. The result is defined only in the CTA of rank 0. }];
  let arguments = (ins AnyTypeOf<[I32, I64, F32, F64, Tile_TileOf<[I32, I64, F32, F64]>]>:$source);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let extraClassDeclaration = [{
    /// A larger tile takes several rounds.
    static constexpr unsigned maxBytes = 64 << 10;
  }];
}

def TileGPU_LocalAllocOp : TileGPU_Op<"local_alloc"> {
  let summary = "stores a tile in a new buffer in shared memory";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Res<TileGPU_MemDescType, "", [MemAlloc<TileGPU_Shared>]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def TileGPU_MemDescTransOp : TileGPU_Op<"memdesc_trans", [Pure]> {
  let summary = "a view of a buffer with its last two axes transposed; no data moves";
  let arguments = (ins TileGPU_MemDescType:$source);
  let results = (outs TileGPU_MemDescType:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let builders = [OpBuilder<(ins "::mlir::Value":$source)>];
  let hasVerifier = 1;
}

def TileGPU_LocalLoadOp : TileGPU_Op<"local_load", [TileGPU_ReadsShared]> {
  let summary = "a buffer's tile, or the part of it at `start` along `axis`";
  let description = [{ A part has a power-of-two length, of which `start` is a multiple. }];
  let arguments = (ins TileGPU_MemDescType:$source, Optional<I32>:$start,
                       DefaultValuedAttr<I32Attr, "0">:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source (`at` $start^)? attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def TileGPU_LocalGatherOp : TileGPU_Op<"local_gather", [TileGPU_ReadsShared,
                                             AllShapesMatch<["coordinates", "result"]>]> {
  let summary = "a buffer's elements at any coordinates, modulo its padded shape";
  let arguments = (ins TileGPU_MemDescType:$source, Tile_TileOf<[I32]>:$coordinates);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source `[` $coordinates `]` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def TileGPU_MmaKind : TileGPU_Enum<"MmaKind", [
  I32EnumAttrCase<"Fma", 0, "fma">,
  I32EnumAttrCase<"MmaSync", 1, "mma_sync">,
  I32EnumAttrCase<"Wgmma", 2, "wgmma">]>;
def TileGPU_Operand : AnyTypeOf<[Tile_Tile, TileGPU_MemDescType]>;

def TileGPU_MmaOp : TileGPU_Op<"mma", [TileGPU_ReadsShared, AllTypesMatch<["acc", "result"]>]> {
  let summary = "`lhs @ rhs + acc` on FMA units, `mma.sync` or WGMMA";
  let description = [{
    A WGMMA reads `rhs`, and optionally `lhs`, from a buffer. It is asynchronous: in finished GPU IR
    its result is *pending*, and may reach only another WGMMA's `acc`, a transposition, a loop's
    next iteration or `tgpu.mma_wait`. The tensor cores treat `f32` operands as TF32.
  }];
  let arguments = (ins TileGPU_MmaKind:$kind, TileGPU_Operand:$lhs, TileGPU_Operand:$rhs,
                       Tile_Tile:$acc);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $kind $lhs `,` $rhs `,` $acc attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
}

def TileGPU_MmaWaitOp : TileGPU_Op<"mma_wait", [TileGPU_WritesShared, AttrSizedOperandSegments,
    RangedTypesMatchWith<"results match", "values", "results", "$_self">]> {
  let summary = "waits for all WGMMAs but the newest `pending`, and forwards their results";
  let description = [{ `held` lists the operands of the completed WGMMAs, which are live until here. }];
  let arguments = (ins I32Attr:$pending, Variadic<Tile_Tile>:$values,
                       Variadic<TileGPU_Operand>:$held);
  let results = (outs Variadic<Tile_Tile>:$results);
  let assemblyFormat = [{
    $pending `(` ($values^ `:` type($values))? `)` (`held` $held^ `:` type($held))? attr-dict
  }];
}
