// The op interfaces of the GPU dialect.
#ifndef TEGULA_DIALECT_TILEGPU_INTERFACES
#define TEGULA_DIALECT_TILEGPU_INTERFACES

include "mlir/IR/OpBase.td"

def TileGPU_AccessOpInterface : OpInterface<"AccessOpInterface"> {
  let cppNamespace = "::tegula::tgpu";
  let description = [{
    An access to global memory in structured form. `Access` (Access.h) is a copy of these
    properties that a pass can modify, and create a new op from.
  }];
  let methods = [
    InterfaceMethod<"The type of the scalar or tile that is accessed.",
                    "::mlir::Type", "getAccessedType">,
    InterfaceMethod<"The base address, and the part of the offset that is not affine.",
                    "::mlir::Value", "getPointer">,
    InterfaceMethod<"The part of the mask that the bounds do not express; may be null.",
                    "::mlir::Value", "getMask">,
    InterfaceMethod<"In elements, for each axis.", "::mlir::OperandRange", "getStrides">,
    InterfaceMethod<"Inclusive bounds, for each axis.", "::mlir::OperandRange", "getLower">,
    InterfaceMethod<"Exclusive bounds, for each axis.", "::mlir::OperandRange", "getUpper">,
    InterfaceMethod<"The axis with the smallest stride.", "uint32_t", "getAxis">,
    InterfaceMethod<"The number of elements in a vector.", "uint32_t", "getVectorSize">,
    InterfaceMethod<"Whether the lower bound may split a vector.", "bool", "getPartialHead">,
    InterfaceMethod<"Whether the upper bound may split a vector.", "bool", "getPartialTail">,
    InterfaceMethod<"", "void", "setPartialTail", (ins "bool":$value)>,
    InterfaceMethod<"`upper - lower` for each axis, as host expressions; may be null.",
                    "::mlir::ArrayAttr", "getSpansAttr">,
    InterfaceMethod<"The PTX cache operator.", "::tegula::tile::Cache", "getCache">,
    InterfaceMethod<"", "void", "setCache", (ins "::tegula::tile::Cache":$value)>,
    InterfaceMethod<"The L1 eviction priority.", "::tegula::tile::Eviction", "getEviction">,
    InterfaceMethod<"The layout that `tgpu-coalesce` chose; may be null.",
                    "::tegula::tgpu::LayoutAttr", "getCoalescedAttr">,
    InterfaceMethod<"", "void", "setCoalescedAttr", (ins "::tegula::tgpu::LayoutAttr":$value)>,
    InterfaceMethod<"Whether this is a volatile load.", "bool", "getIsVolatile", (ins), [{}],
                    [{ return false; }]>
  ];
}

#endif // TEGULA_DIALECT_TILEGPU_INTERFACES
