// Grid indices, barriers, printing and assertions.
include "tegula/Dialect/Tile/Base.td"

class Tile_GridOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Tile_ProgramIdOp : Tile_GridOp<"program_id"> {
  let summary = "this program's index along an axis of the user's grid";
  let description = [{
    ```mlir
    %id = tile.program_id 0
    ```
  }];
}

def Tile_NumProgramsOp : Tile_GridOp<"num_programs"> {
  let summary = "the size of an axis of the user's grid";
  let description = [{
    ```mlir
    %programs = tile.num_programs 2
    ```
  }];
}

def Tile_BarrierOp : Tile_Op<"barrier", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "all earlier accesses of this program come before all later ones";
  let description = [{
    A program runs in order anyway, so this changes no value.

    ```mlir
    tile.barrier
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_PrintOp : Tile_Op<"print", [MemoryEffects<[MemWrite]>]> {
  let summary = "prints a line for each element of each value, or the prefix alone without values";
  let description = [{
    `isSigned` has an entry for each value.

    ```mlir
    tile.print "n" %n : i32 {isSigned = array<i1: true>}
    ```
  }];
  let arguments = (ins StrAttr:$prefix, Variadic<Tile_Value>:$values, DenseBoolArrayAttr:$isSigned,
                       UnitAttr:$hex);
  let assemblyFormat = "$prefix ($values^ `:` type($values))? attr-dict";
  let hasVerifier = 1;
}

def Tile_AssertOp : Tile_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "stops the launch unless the condition holds everywhere";
  let description = [{
    ```mlir
    tile.assert %mask, "in range" : tensor<8xi1>
    ```
  }];
  let arguments = (ins Tile_Like<I1>:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
  let hasCanonicalizeMethod = 1;
}
