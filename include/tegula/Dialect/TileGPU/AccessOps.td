// Structured accesses to global memory.
include "tegula/Dialect/Tile/Enums.td"
include "tegula/Dialect/TileGPU/Base.td"
include "tegula/Dialect/TileGPU/Interfaces.td"

// `tgpu.load` describes the operands and attributes that all accesses have. `builderArguments` are
// the parameters that follow the `Access` in the op's builder.
class TileGPU_AccessOp<string mnemonic, dag ownArguments, dag builderArguments, string format,
                       list<Trait> traits, dag outputs = (outs)>
    : TileGPU_Op<mnemonic, !listconcat([AttrSizedOperandSegments, TileGPU_AccessOpInterface],
                                       traits)> {
  let arguments = !con(
      (ins Tile_Like<Tile_PointerType>:$pointer, Variadic<I64>:$strides, Variadic<I32>:$lower,
           Variadic<I32>:$upper, Optional<Tile_Like<I1>>:$mask),
      ownArguments,
      (ins DefaultValuedAttr<I32Attr, "0">:$axis, DefaultValuedAttr<I32Attr, "1">:$vectorSize,
           UnitAttr:$partialHead, UnitAttr:$partialTail, OptionalAttr<ArrayAttr>:$spans,
           DefaultValuedAttr<Tile_Cache, "::tegula::tile::Cache::None">:$cache,
           DefaultValuedAttr<Tile_Eviction, "::tegula::tile::Eviction::Normal">:$eviction,
           OptionalAttr<TileGPU_LayoutAttr>:$coalesced));
  let results = outputs;
  let assemblyFormat = format # [{
    $pointer `[` $strides `]` `from` `[` $lower `]` `to` `[` $upper `]`
    (`if` $mask^ `:` type($mask))? (`cache` $cache^)? (`evict` $eviction^)? attr-dict
    `:` type($pointer)
  }] # !if(!empty(outputs), "", "`->` type($result)");
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<!con((ins "::mlir::TypeRange":$results, "const Access &":$access),
                                 builderArguments)>];
  let extraClassDeclaration = "::mlir::Type getAccessedType();";
  let hasVerifier = 1;
}

def TileGPU_LoadOp : TileGPU_AccessOp<"load",
    (ins Optional<Tile_Value>:$fill, UnitAttr:$isVolatile, UnitAttr:$broadcast),
    (ins "::mlir::Value":$fill), "(`else` $fill^ `:` type($fill) `,`)?",
    [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>], (outs Tile_Value:$result)> {
  let summary = "`tile.load` in structured form";
  let description = [{
    In every structured access, element `(i, j)` has the address
    `pointer[i, j] + i * strides[0] + j * strides[1]`. It is accessed if `lower[0] <= i < upper[0]`,
    `lower[1] <= j < upper[1]` and `mask[i, j]`. `pointer` and `mask` hold what is not affine: each
    is a scalar, or a tile with size one along the axes on which it is constant.

    | Attribute | Meaning |
    |---|---|
    | `axis` | The axis with the smallest stride |
    | `vectorSize` | Aligned groups of this many elements along `axis` are contiguous, aligned in memory, and have one value of `mask` |
    | `partialHead`, `partialTail` | The lower or the upper bound along `axis` may fall inside a vector |
    | `spans` | For each axis, `upper - lower` as a host expression, or `unit` if it is not known at launch |
    | `cache`, `eviction` | As on `tile.load` |
    | `coalesced` | The layout that `tgpu-coalesce` chose |

    With `broadcast`, one thread loads each element and sends it to the threads that replicate it.
  }];
}

def TileGPU_StoreOp : TileGPU_AccessOp<"store",
    (ins Tile_Value:$value, OptionalAttr<I32Attr>:$tmaBytes), (ins "::mlir::Value":$value),
    "$value `:` type($value) `,`", [MemoryEffects<[MemWrite]>]> {
  let summary = "`tile.store` in structured form";
  let description = [{
    With `tmaBytes`, the store uses TMA if its layout allows that with at most so many bytes of
    shared memory.
  }];
}

def TileGPU_AtomicOp : TileGPU_AccessOp<"atomic",
    (ins Tile_Value:$value, Optional<Tile_Value>:$expected, Tile_AtomicKind:$kind,
         Tile_Ordering:$ordering, Tile_Scope:$scope),
    (ins "::mlir::Value":$value, "::mlir::Value":$expected, "::tegula::tile::AtomicKind":$kind,
         "::tegula::tile::Ordering":$ordering, "::tegula::tile::Scope":$scope), [{
      $kind $ordering $scope $value `:` type($value) `,`
      (`expect` $expected^ `:` type($expected) `,`)?
    }], [MemoryEffects<[MemRead, MemWrite]>], (outs Tile_Value:$result)> {
  let summary = "`tile.atomic` in structured form";
  let description = [{ An `xchg` with `expected` is `tile.compare_swap`. }];
}

def TileGPU_AsyncCopyOp : TileGPU_AccessOp<"async_copy",
    (ins Optional<I1>:$multicastPredicate, TileGPU_ChannelType:$channel),
    (ins "::mlir::Value":$multicastPredicate, "::mlir::Value":$channel),
    "(`multicast_if` $multicastPredicate^ `,`)? $channel `:` type($channel) `,`",
    [MemoryEffects<[MemRead, MemWrite<TileGPU_Shared>]>]> {
  let summary = "acquires a channel's next buffer, starts a load into it, and commits it";
  let description = [{
    Elements that are not accessed become zero. On a multicast channel, `multicastPredicate` is
    true if the peer CTA copies the same tile.
  }];
}
