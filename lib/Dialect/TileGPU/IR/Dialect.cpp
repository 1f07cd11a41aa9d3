// Registration of the GPU dialect, and its generated code.
#include "tegula/Dialect/TileGPU/TileGPU.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula::tgpu;

#include "tegula/Dialect/TileGPU/Dialect.cpp.inc"
#include "tegula/Dialect/TileGPU/Enums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "tegula/Dialect/TileGPU/Attributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "tegula/Dialect/TileGPU/Types.cpp.inc"

#include "tegula/Dialect/TileGPU/Interfaces.cpp.inc"
#define GET_OP_CLASSES
#include "tegula/Dialect/TileGPU/Ops.cpp.inc"

namespace {
struct LayoutAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;
  AliasResult getAlias(Attribute attribute, raw_ostream &os) const final {
    if (!isa<LayoutAttr>(attribute))
      return AliasResult::NoAlias;
    os << "layout";
    return AliasResult::FinalAlias;
  }
};
} // namespace

void TileGPUDialect::initialize() {
  addAttributes<LayoutAttr, KernelConfigAttr, ScheduleAttr>();
  addTypes<MemDescType, ChannelType>();
  addOperations<
#define GET_OP_LIST
#include "tegula/Dialect/TileGPU/Ops.cpp.inc"
      >();
  addInterfaces<LayoutAliases>();
}
