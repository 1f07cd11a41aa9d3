// Pointers and global memory. Block pointers and descriptors are pointer tiles with masks here.
include "tegula/Dialect/Tile/Enums.td"

def Tile_Pointers : Tile_Like<Tile_PointerType>;

class Tile_PointsTo<string name> : TypesMatchWith<
    name # " has the type pointed to", "pointer", name, "::tegula::tile::getPointeeType($_self)">;
def Tile_Filled : OptionalTypesMatchWith<
    "fill has the type pointed to", "pointer", "fill", "::tegula::tile::getPointeeType($_self)">;
def Tile_Masked : OptionalTypesMatchWith<
    "mask has the pointer's shape", "pointer", "mask", "::tegula::tile::getMaskType($_self)">;

def Tile_OffsetOp : Tile_Op<"offset", [Pure, Elementwise, AllTypesMatch<["pointer", "result"]>]> {
  let summary = "advances pointers by a signed number of elements";
  let description = [{
    Both operands have one shape. The offset is sign-extended first, so two steps of `i32` can reach
    further than one step by their sum.

    ```mlir
    %moved = tile.offset %pointers, %indices : tensor<8x!tile.ptr<f32>>, tensor<8xi32>
    ```
  }];
  let arguments = (ins Tile_Pointers:$pointer, Tile_Like<AnyTypeOf<[I32, I64]>>:$offset);
  let results = (outs Tile_Pointers:$result);
  let assemblyFormat = "$pointer `,` $offset attr-dict `:` type($result) `,` type($offset)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_PointerCastOp : Tile_Op<"pointer_cast", [Pure, Elementwise]> {
  let summary = "the same address as another pointer type, as an `i64`, or from one";
  let description = [{
    ```mlir
    %address = tile.pointer_cast %pointer : !tile.ptr<f32> to i64
    ```
  }];
  let arguments = (ins Tile_Like<AnyTypeOf<[Tile_PointerType, I64]>>:$source);
  let results = (outs Tile_Like<AnyTypeOf<[Tile_PointerType, I64]>>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
  let hasFolder = 1;
}

def Tile_HintOp : Tile_Op<"hint", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "its source, with the author's assumptions about it; one entry per axis";
  let description = [{
    Along each axis the values come in aligned groups of `contiguous` consecutive numbers, the first
    of each group is a multiple of `multiple` (bytes, for a pointer), and aligned groups of
    `constant` values are equal. A scalar has one entry.

    ```mlir
    %hinted = tile.hint %indices {multiple = array<i64: 8>} : tensor<8xi32>
    ```
  }];
  let arguments = (ins Tile_Value:$source, OptionalAttr<DenseI64ArrayAttr>:$multiple,
                       OptionalAttr<DenseI64ArrayAttr>:$contiguous,
                       OptionalAttr<DenseI64ArrayAttr>:$constant);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_LoadOp : Tile_Op<"load", [AttrSizedOperandSegments, Tile_Masked, Tile_Filled,
    Tile_PointsTo<"result">, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "reads where the mask is true; elsewhere returns `fill`, or zero without one";
  let description = [{
    A masked-off pointer may hold any address. A volatile load is never merged, moved or removed.

    ```mlir
    %loaded = tile.load %pointers if %mask else %values : tensor<8x!tile.ptr<f32>>
    ```
  }];
  let arguments = (ins Tile_Pointers:$pointer, Optional<Tile_Like<I1>>:$mask,
                       Optional<Tile_Value>:$fill,
                       DefaultValuedAttr<Tile_Cache, "Cache::None">:$cache,
                       DefaultValuedAttr<Tile_Eviction, "Eviction::Normal">:$eviction,
                       UnitAttr:$isVolatile);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$pointer (`if` $mask^)? (`else` $fill^)? attr-dict `:` type($pointer)";
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def Tile_StoreOp : Tile_Op<"store", [Tile_Masked, Tile_PointsTo<"value">]> {
  let summary = "writes where the mask is true; of elements that share an address, any one wins";
  let description = [{
    ```mlir
    tile.store %pointers, %values if %mask : tensor<8x!tile.ptr<f32>>
    ```
  }];
  let arguments = (ins Arg<Tile_Pointers, "", [MemWrite]>:$pointer, Tile_Value:$value,
                       Optional<Tile_Like<I1>>:$mask,
                       DefaultValuedAttr<Tile_Cache, "Cache::None">:$cache,
                       DefaultValuedAttr<Tile_Eviction, "Eviction::Normal">:$eviction);
  let assemblyFormat = "$pointer `,` $value (`if` $mask^)? attr-dict `:` type($pointer)";
  let hasCanonicalizeMethod = 1;
}

def Tile_AtomicOp : Tile_Op<"atomic", [Tile_Masked, Tile_PointsTo<"value">,
                                       Tile_PointsTo<"result">]> {
  let summary = "read-modify-write of each unmasked element; returns the old values, else zero";
  let description = [{
    The kind `load` only reads, and gives `value` for a masked-out element. The kind `store` only
    writes, and gives zero. Floats take these two, `add` and `xchg`. The ordering covers all
    accesses of the program.

    ```mlir
    %old = tile.atomic add acqRel gpu %pointers, %values if %mask : tensor<8x!tile.ptr<f32>>
    ```
  }];
  let arguments = (ins Tile_AtomicKind:$kind, Arg<Tile_Pointers, "", [MemRead, MemWrite]>:$pointer,
                       Tile_Value:$value, Optional<Tile_Like<I1>>:$mask, Tile_Ordering:$ordering,
                       Tile_Scope:$scope);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $kind $ordering $scope $pointer `,` $value (`if` $mask^)? attr-dict `:` type($pointer)
  }];
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def Tile_CompareSwapOp : Tile_Op<"compare_swap", [Tile_PointsTo<"value">,
    Tile_PointsTo<"expected">, Tile_PointsTo<"result">]> {
  let summary = "writes `value` where memory has the bits of `expected`; returns the old values";
  let description = [{
    ```mlir
    %seen = tile.compare_swap acquire gpu %lock, %n, %n : !tile.ptr<i32>
    ```
  }];
  let arguments = (ins Arg<Tile_Pointers, "", [MemRead, MemWrite]>:$pointer, Tile_Value:$expected,
                       Tile_Value:$value, Tile_Ordering:$ordering, Tile_Scope:$scope);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $ordering $scope $pointer `,` $expected `,` $value attr-dict `:` type($pointer)
  }];
}
