// The translation of GPU IR into one thread's LLVM IR.
//
// A tile becomes the list of the thread's registers, in the order of `Layout::registers`; a scalar
// is a tile of rank 0 that every thread has; a buffer is its shared address. Each family of ops
// is emitted in a file of its own.
#ifndef TEGULA_LIB_CONVERSION_EMITTER_H
#define TEGULA_LIB_CONVERSION_EMITTER_H

#include "tegula/Analysis/HostExpr.h"
#include "tegula/Analysis/Tma.h"
#include "tegula/Analysis/Uniformity.h"
#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Layout/Transfer.h"
#include "tegula/PTX/Builder.h"

#include "llvm/IR/DIBuilder.h"

namespace tegula::emit {

using ptx::Address;
using ptx::Reg;
using ptx::Regs;

/// The registers of a tile with the layout that orders them.
struct Tile {
  Layout layout;
  Regs registers;

  Reg &operator[](uint32_t coordinate) { return registers[layout.getRegisterIndex(coordinate)]; }
  Reg operator[](uint32_t coordinate) const {
    return registers[layout.getRegisterIndex(coordinate)];
  }
  /// The registers at `first` plus each coordinate that `steps` spans.
  Regs gather(uint32_t first, const LinearMap &steps) const;
  void scatter(uint32_t first, const LinearMap &steps, llvm::ArrayRef<Reg> values);
};

/// A tile in shared memory.
struct SharedTile {
  Reg base;
  LinearMap offsets;
  /// A run-time offset to XOR into every element's, and the bits that it may have.
  Reg xorOffset = nullptr;
  uint32_t xorOffsetBits = 0;
};

/// Whether a WGMMA reads `buffer`, which it does through the async proxy.
bool feedsWgmma(mlir::Value buffer);

class Emitter : public ptx::Builder {
public:
  Emitter(mlir::func::FuncOp kernel, llvm::Module &module, LaunchPlan &plan);
  mlir::LogicalResult emitKernel();

  // Values.cpp.
  llvm::Type *convertType(mlir::Type type);
  Layout getLayoutOf(mlir::Type type) const;
  Tile getTile(mlir::Value value) const {
    return {getLayoutOf(value.getType()), values.lookup(value)};
  }
  Reg getScalar(mlir::Value value) const { return values.find(value)->second[0]; }
  void bind(mlir::Value value, Regs registers) { values[value] = std::move(registers); }
  /// A tile of this type whose registers have no values yet.
  Tile createPoisonTile(mlir::Type type);
  /// Applies `map` to a run-time value.
  Reg applyMap(const LinearMap &map, Reg input);
  /// The part of the index along `axis` that depends on the thread.
  Reg getThreadIndex(const Layout &layout, unsigned axis);
  /// Whether this thread's register at `coordinate` is not padding, along one axis or all.
  Reg isInBounds(const Layout &layout, uint32_t coordinate, std::optional<unsigned> axis = {});
  /// Whether this is the first of the threads that have the same elements.
  Reg isOwner(const Layout &layout) { return hasNoBit(thread, layout.threads.getBroadcastBits()); }
  /// Waits for the other threads of the program, or of the partition.
  void synchronize();
  Reg getSharedAddress(mlir::Operation *owner);

  // ControlFlow.cpp.
  void emitBlock(mlir::Block &block);
  /// Emits `body` under a condition. Returns its results, or else `otherwise`.
  Regs emitIf(Reg condition, llvm::function_ref<Regs()> body, llvm::ArrayRef<Reg> otherwise = {});

  // Shared.cpp.
  /// The addresses of `first` plus the coordinate that `threads` gives each thread.
  llvm::unique_function<Address(uint32_t first)>
  createAddressGenerator(const SharedTile &sharedTile, const LinearMap &threads);
  /// Moves the registers whose bits in `roundBits` are those of `round`.
  void writeShared(const Tile &tile, const SharedTile &sharedTile, Reg predicate,
                   uint32_t roundBits = 0, uint32_t round = 0);
  void readShared(Tile &tile, const SharedTile &sharedTile, uint32_t roundBits = 0,
                  uint32_t round = 0);
  Regs loadShared(Address address, llvm::Type *element, unsigned count = 1);

  /// A function of libdevice or of the CUDA runtime.
  Reg callExternal(llvm::StringRef name, llvm::Type *result, llvm::ArrayRef<Reg> arguments);
  void fail(mlir::Operation *op, const llvm::Twine &message);

  Reg thread = nullptr;     ///< Its index in the CTA. Layouts use only the low bits.
  Reg memberMask = nullptr; ///< The lanes of this warp that run the same program.
  unsigned numThreads;      ///< Of the program or the partition being emitted.

private:
  // Kernel.cpp.
  void declareEntry();
  void emitPrologue();
  void setLocation(mlir::Location loc);
  // ControlFlow.cpp.
  void emitOp(mlir::Operation *op);
  void emit(mlir::scf::ForOp op);
  void emit(mlir::scf::IfOp op);
  void emit(mlir::scf::WhileOp op);
  llvm::BasicBlock *createBlock(const llvm::Twine &name);
  Regs flatten(mlir::ValueRange values);
  void unflatten(mlir::ValueRange values, llvm::ArrayRef<Reg> words);
  Reg hasIterations(mlir::scf::ForOp op);
  Reg hasNextIteration(mlir::scf::ForOp op, Reg index, Reg nextIndex);
  // Lockstep.cpp.
  /// Emits `op` if it needs lockstep execution or `activePredicate`. Returns whether it did.
  bool emitDivergent(mlir::Operation *op);
  void emitInLockstep(mlir::scf::IfOp op, Reg isActive);
  void emitInLockstep(mlir::scf::ForOp op, Reg isActive);
  void emitInLockstep(mlir::scf::WhileOp op, Reg isActive);
  Regs createZeroWords(mlir::ValueRange results);
  /// Whether `predicate` holds in any thread of the program. Also a barrier.
  Reg voteInProgram(Reg predicate);
  // Elementwise.cpp.
  bool emitElementwise(mlir::Operation *op);
  void emit(mlir::arith::ConstantOp op);
  void emit(tile::FloatCastOp op);
  void emit(tile::InlinePtxOp op);
  // Views.cpp.
  void emitView(mlir::Operation *op);
  void emit(tile::IotaOp op);
  void emit(tgpu::ConvertLayoutOp op);
  // Shared.cpp.
  void writeBuffer(mlir::Value source, tgpu::MemDescType type, Reg buffer);
  void emit(tgpu::LocalAllocOp op);
  void emit(tgpu::LocalLoadOp op);
  void emit(tgpu::LocalGatherOp op);
  void emit(tile::HistogramOp op);
  // Global.cpp.
  void emit(tgpu::LoadOp op);
  void emit(tgpu::StoreOp op);
  void emit(tgpu::AtomicOp op);
  /// Copies the owners' elements to the other threads, if `op` has scratch memory for that.
  void broadcastFromOwners(mlir::Operation *op, Tile &tile);
  void storeByThreads(tgpu::StoreOp op);
  void copyByThreads(tgpu::AsyncCopyOp op, Reg buffer);
  // Combining.cpp.
  void emit(tile::ReduceOp op);
  void emit(tile::ScanOp op);
  // Cluster.cpp.
  void emit(tgpu::ClusterReduceOp op);
  // Mma.cpp.
  void emit(tgpu::MmaOp op);
  void emit(tgpu::MmaWaitOp op);
  // Channels.cpp.
  /// Emits `body` for one lane of the warp that starts at thread `first`.
  void emitOnOneThread(unsigned first, llvm::function_ref<void()> body);
  void emit(tgpu::ChannelOp op);
  void emit(tgpu::AsyncCopyOp op);
  void emit(tgpu::ProducerStoreOp op);
  void emitSchedulingWait(mlir::Value buffer);
  void emit(tgpu::AsyncWaitOp op);
  void emit(tgpu::ConsumerWaitOp op);
  void emit(tgpu::ConsumerReleaseOp op);
  void waitOrderBarrier();
  void arriveOrderBarrier();
  void enterPartition(tgpu::WarpSpecializeOp op, unsigned index);
  void emit(tgpu::WarpSpecializeOp op);
  // Tma.cpp.
  void planTensorMaps();
  void planTensorMap(mlir::Operation *op, const PaddedShape &shape, unsigned swizzleBytes);
  Regs getTensorCoordinates(mlir::Operation *op, const PaddedShape &shape,
                            llvm::ArrayRef<Reg> corner);
  void copyByTma(tgpu::AsyncCopyOp op, Reg buffer, Address barrier);
  void storeByTma(tgpu::StoreOp op, const tgpu::WarpStore &store);
  // Debug.cpp.
  void emit(tile::PrintOp op);
  void emit(tile::AssertOp op);
  void emitAssertionFailure(Reg condition, llvm::StringRef message, mlir::Location loc);
  // UniformityCheck.cpp.
  void startUniformityCheck();
  void hashUniformScalars(mlir::Operation *op);
  void finishUniformityCheck();

  mlir::func::FuncOp kernel;
  llvm::Module &module;
  LaunchPlan &plan;
  HostProgram host;
  llvm::Function *function = nullptr;
  llvm::DIBuilder debugInfo;
  llvm::DenseMap<mlir::StringAttr, llvm::DIScope *> fileScopes;
  bool hasFailed = false;
  UniformityAnalysis uniformity;
  /// In a region that runs in lockstep, whether this thread's own conditions lead there; else null.
  Reg activePredicate = nullptr;
  Reg uniformityHash = nullptr; ///< A variable, while the uniformity analysis is being checked.

  llvm::DenseMap<mlir::Value, Regs> values;
  std::array<Reg, 3> gridSizes = {};
  Reg sharedBase = nullptr;
  Reg warpFirstThread =
      nullptr; ///< `thread` of lane 0, which ptxas knows to be the same for the warp.
  // Of the partition being emitted.
  unsigned firstThread = 0, barrierId = 0;
  std::optional<unsigned> orderBarrierId;
  bool isSingleLane = false; ///< Only one thread of each warp runs it.

  llvm::DenseMap<mlir::Operation *, unsigned> tensorMapIndices;
  Regs tensorMaps;
  bool hasTensorStores = false;
  llvm::DenseMap<llvm::BasicBlock *, unsigned> mmaWaitCounts;
  /// The packed left operands of WGMMAs, which must outlive them.
  llvm::DenseMap<mlir::Value, Regs> liveOperandWords;
};

} // namespace tegula::emit

#endif // TEGULA_LIB_CONVERSION_EMITTER_H
