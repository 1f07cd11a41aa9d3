// The Tile dialect, its pointer type, and what its ops share.
#ifndef TEGULA_DIALECT_TILE_BASE
#define TEGULA_DIALECT_TILE_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::tegula::tile";
  let summary = "What one program of a kernel computes, with no mention of threads";
  let description = [{
    A kernel is the module's one public `func.func`; its arguments are scalars and pointers. A tile
    is a builtin tensor of rank one or more with its true, static shape, which need not be a power
    of two, and from 1 to 2^24 elements. `arith` and `math` supply the elementwise ops and `scf` all
    control flow.

    In GPU IR the same ops work on tensors whose encoding is a layout, so verifiers and folders
    compare shapes and element types and leave encodings alone.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect"];
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
}

def Tile_PointerType : TypeDef<Tile_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "address in global memory";
  let description = [{ A bool in memory is an `i8`: nothing points to `i1`. }];
  let parameters = (ins "::mlir::Type":$pointee);
  let builders = [TypeBuilderWithInferredContext<(ins "::mlir::Type":$pointee), [{
    return $_get(pointee.getContext(), pointee);
  }]>];
  let assemblyFormat = "`<` $pointee `>`";
  let genVerifyDecl = 1;
}

def Tile_Int : AnyTypeOf<[I1, I8, I16, I32, I64]>;
def Tile_Float : AnyTypeOf<[F8E4M3FN, F8E5M2, F16, BF16, F32, F64]>;
def Tile_Scalar : AnyTypeOf<[Tile_Int, Tile_Float, Tile_PointerType]>;
class Tile_TileOf<list<Type> elements>
    : RankedTensorOf<elements, [CPred<"::tegula::tile::hasTileShape($_self)">], "tile">;
class Tile_Like<Type element> : AnyTypeOf<[element, Tile_TileOf<[element]>]>;
def Tile_Tile : Tile_TileOf<[Tile_Scalar]>;
def Tile_Value : Tile_Like<Tile_Scalar>;

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

// An op whose result consists of elements of its operands, at indices that the types determine.
def Tile_View : NativeOpTrait<"View"> {
  let cppNamespace = "::tegula::tile";
}

class Tile_Enum<string name, list<string> cases>
    : I32EnumAttr<name, name, !foreach(i, !range(cases), I32EnumAttrCase<
          !toupper(!substr(cases[i], 0, 1)) # !substr(cases[i], 1), i, cases[i]>)> {
  let cppNamespace = "::tegula::tile";
}

#endif // TEGULA_DIALECT_TILE_BASE
