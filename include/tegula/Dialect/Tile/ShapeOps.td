// Ops that create tiles or rearrange their elements.
include "tegula/Dialect/Tile/Base.td"

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "the tile 0, 1, 2, ...";
  let description = [{
    ```mlir
    %iota = tile.iota : tensor<8xi32>
    ```
  }];
  let results = (outs Tile_TileOf<[I32]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_SplatOp : Tile_Op<"splat", [Pure, SameOperandsAndResultElementType,
    TypesMatchWith<"source is an element", "result", "source", "getElementTypeOrSelf($_self)">]> {
  let summary = "a tile that holds one scalar everywhere";
  let description = [{
    ```mlir
    %splat = tile.splat %n : tensor<4x8xi32>
    ```
  }];
  let arguments = (ins Tile_Scalar:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Tile_UnsplatOp : Tile_Op<"unsplat", [Pure,
    TypesMatchWith<"result is an element", "source", "result", "getElementTypeOrSelf($_self)">]> {
  let summary = "the only element of a tile";
  let description = [{
    ```mlir
    %only = tile.unsplat %single : tensor<1x1xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

class Tile_ViewOp<string mnemonic, dag attributes = (ins), string format = "">
    : Tile_Op<mnemonic, [Pure, Tile_View, SameOperandsAndResultElementType]> {
  let arguments = !con((ins Tile_Tile:$source), attributes);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source" # format # " attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
  let hasCanonicalizeMethod = 1;
}

def Tile_BroadcastOp : Tile_ViewOp<"broadcast"> {
  let summary = "repeats axes of size one; the rank stays";
  let description = [{
    ```mlir
    %rows = tile.broadcast %single : tensor<1x1xf32> -> tensor<4x8xf32>
    ```
  }];
}

def Tile_ExpandDimsOp : Tile_ViewOp<"expand_dims", (ins I32Attr:$axis), " `axis` $axis"> {
  let summary = "inserts an axis of size one";
  let description = [{
    ```mlir
    %column = tile.expand_dims %indices axis 1 : tensor<8xi32> -> tensor<8x1xi32>
    ```
  }];
}

def Tile_ReshapeOp : Tile_ViewOp<"reshape"> {
  let summary = "the same elements, in row-major order, under another shape";
  let description = [{
    ```mlir
    %flat = tile.reshape %x : tensor<4x8xf32> -> tensor<32xf32>
    ```
  }];
}

def Tile_TransposeOp : Tile_ViewOp<"transpose", (ins DenseI32ArrayAttr:$order), " $order"> {
  let summary = "axis `i` of the result is axis `order[i]` of the source";
  let description = [{
    ```mlir
    %transposed = tile.transpose %x [1, 0] : tensor<4x8xf32> -> tensor<8x4xf32>
    ```
  }];
}

def Tile_SliceOp : Tile_ViewOp<"slice", (ins I32Attr:$axis, I32Attr:$start),
                               " `axis` $axis `from` $start"> {
  let summary = "consecutive indices along one axis; the result type says how many";
  let description = [{
    ```mlir
    %tail = tile.slice %x axis 1 from 5 : tensor<4x8xf32> -> tensor<4x3xf32>
    ```
  }];
}

def Tile_ConcatOp : Tile_Op<"concat", [Pure, Tile_View, SameOperandsAndResultElementType]> {
  let summary = "`lhs` followed by `rhs` along one axis";
  let description = [{
    The other axes have equal sizes.

    ```mlir
    %twice = tile.concat %x, %x axis 0 : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<8x8xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `axis` $axis attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_GatherOp : Tile_Op<"gather", [NoMemoryEffect, AllElementTypesMatch<["source", "result"]>,
                                       AllShapesMatch<["indices", "result"]>]> {
  let summary = "`result[i, j] = source[indices[i, j], j]` for axis 0, and likewise for others";
  let description = [{
    The other axes of `source` and `indices` have equal sizes. An index outside the axis is an
    error, which the executor reports.

    ```mlir
    %gathered = tile.gather %values[%indices] axis 0
        : (tensor<8xf32>, tensor<8xi32>) -> tensor<8xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, Tile_TileOf<[I32]>:$indices, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `[` $indices `]` `axis` $axis attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}
