// The options and the decisions that concern a whole kernel. They are attributes of its function,
// so that each pass can run alone on printed IR.
#ifndef TEGULA_DIALECT_TILEGPU_KERNEL_H
#define TEGULA_DIALECT_TILEGPU_KERNEL_H

#include "tegula/Dialect/TileGPU/KernelConfig.h"
#include "tegula/Target/Target.h"

namespace tegula::tgpu {

/// An integer attribute of the kernel. `get` accepts any op in the kernel.
struct Setting {
  llvm::StringLiteral name;
  int64_t fallback = 0; ///< The value if the attribute is absent.

  int64_t get(mlir::Operation *op) const;
  void set(mlir::func::FuncOp kernel, int64_t value) const;
};

namespace setting {
// From CompileOptions.
constexpr Setting capability{"tgpu.capability", 90};
constexpr Setting warpsHint{"tgpu.warps_hint"};
constexpr Setting stagesHint{"tgpu.stages_hint"};
constexpr Setting cooperative{"tgpu.cooperative"};
constexpr Setting dependentLaunch{"tgpu.dependent_launch"};
constexpr Setting fixedOrder{"tgpu.fixed_order", 1};
constexpr Setting fuseMultiplyAdd{"tgpu.fp_contract", 1};
constexpr Setting checkUniformity{"tgpu.check_uniformity"};
/// The deepest ring allowed. The driver lowers it while the kernel does not fit; 1 means none.
constexpr Setting maxDepth{"tgpu.max_depth", 8};

// Decisions.
/// The limit on registers per thread, or 0.
constexpr Setting maxRegisters{"tgpu.max_registers"};
/// The number of guards that alias queries have added.
constexpr Setting aliasGuards{"tgpu.alias_guards"};
/// The index of the pointer argument that is the base address of all tensor maps.
constexpr Setting tmaBaseArgument{"tgpu.tma_base_argument", -1};
constexpr Setting clusterSize{"tgpu.cluster_size", 1};
/// The shared memory of one program.
constexpr Setting sharedBytes{"tgpu.shared_bytes"};
} // namespace setting

/// A dialect attribute of type `Attr`, for ops that cannot have it as an inherent attribute.
/// `TileGPUDialect::verifyOperationAttribute` checks its type and its op.
template <typename Attr>
struct DialectAttribute {
  llvm::StringLiteral name;

  /// Null if `op` does not have it.
  Attr get(mlir::Operation *op) const {
    return llvm::dyn_cast_or_null<Attr>(op->getDiscardableAttr(name));
  }
  void set(mlir::Operation *op, Attr value) const { op->setDiscardableAttr(name, value); }
};

namespace attribute {
/// On the kernel: its CUDA grid, as three host expressions.
constexpr DialectAttribute<mlir::ArrayAttr> blocks{"tgpu.blocks"};
/// On an op that uses shared memory: the byte offset of its allocation.
constexpr DialectAttribute<mlir::IntegerAttr> sharedOffset{"tgpu.offset"};
/// On a loop of the tile scheduler, whose iterations are different programs.
constexpr DialectAttribute<mlir::UnitAttr> tileLoop{"tgpu.tile_loop"};
/// On a loop whose iterations are split-K chunks: their number, as a host expression.
constexpr DialectAttribute<mlir::Attribute> chunkCount{"tgpu.chunk_count"};
} // namespace attribute

inline bool isTileLoop(mlir::Operation *op) { return attribute::tileLoop.get(op) != nullptr; }

mlir::func::FuncOp getKernel(mlir::Operation *op);
Target getTarget(mlir::Operation *op);
/// The number of threads that execute `op` together.
unsigned getNumThreads(mlir::Operation *op);
bool isInProducer(mlir::Operation *op);

/// Whether the kernel may wait for other programs or observe its threads, so that each program must
/// stay one CTA, in launch order.
bool dependsOnMapping(mlir::func::FuncOp kernel);
/// Whether it may observe its thread count.
bool dependsOnThreads(mlir::func::FuncOp kernel);
/// Whether the results of `op` may depend on which thread runs it, or when.
bool isThreadDependent(tile::InlinePtxOp op);
/// The maximum number of registers per thread, given `maxnreg` and the decisions so far.
unsigned getRegisterLimit(mlir::Operation *op);

/// Reports a decision, which `.explain()` shows at the source line of `op`.
inline mlir::InFlightDiagnostic emitRemark(mlir::Operation *op) {
  return mlir::emitRemark(op->getLoc());
}
/// Reports an optimization that the author would expect and that was declined. The text should say
/// which one, and why. Tools recognize these remarks by their prefix.
inline mlir::InFlightDiagnostic emitMissedOptimization(mlir::Operation *op) {
  return emitRemark(op) << "missed optimization: ";
}

} // namespace tegula::tgpu

#endif // TEGULA_DIALECT_TILEGPU_KERNEL_H
