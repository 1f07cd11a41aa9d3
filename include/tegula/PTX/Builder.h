// An LLVM IR builder that also knows PTX. The text of every instruction lives in lib/PTX.
//
// Global addresses are i64 and shared addresses i32. A null predicate means "always".
#ifndef TEGULA_PTX_BUILDER_H
#define TEGULA_PTX_BUILDER_H

#include "tegula/Target/Target.h"

#include "llvm/IR/IRBuilder.h"

namespace tegula::ptx {

using Reg = llvm::Value *;
using Regs = llvm::SmallVector<Reg, 4>;

struct Address {
  Reg base;
  int64_t offset = 0;
};

enum class FP8 : uint8_t { E4M3, E5M2 };

/// A matrix in shared memory, as a WGMMA descriptor describes it.
struct MatrixDescriptor {
  Reg address = nullptr;
  unsigned swizzleBytes = 0, atomBytes = 0;
  bool isTransposed = false; ///< M or N is contiguous, not K.
};

/// Several WGMMAs of one shape, issued and committed together.
struct Wgmma {
  struct Step {
    unsigned accumulator; ///< The index of its first register in `accumulators`.
    Regs left;            ///< Four words, unless the left operand is in shared memory.
    unsigned leftOffset, rightOffset;
    bool accumulates;
  };
  llvm::StringRef leftType, rightType;
  unsigned columns, kSize;
  MatrixDescriptor left, right;
  llvm::SmallVector<Step> steps;
  Regs accumulators;
};

class Builder : public llvm::IRBuilder<> {
public:
  Builder(llvm::LLVMContext &context, Target target) : IRBuilder(context), target(target) {}
  const Target target;

  // Scalars.cpp: logic that folds constants, packing, conversions and fast math.
  Reg createAnd(Reg lhs, Reg rhs);
  Reg createOr(Reg lhs, Reg rhs);
  Reg createSelect(Reg condition, Reg ifTrue, Reg ifFalse);
  Reg createAdd(Reg lhs, Reg rhs);
  /// A register that holds the 32-bit `value`, which is opaque to LLVM.
  Reg materialize(Reg value);
  Reg setBits(Reg value, Reg bits);
  Reg hasAnyBit(Reg value, uint32_t mask);
  Reg hasNoBit(Reg value, uint32_t mask);
  /// Elements as 32-bit words, or as one narrower integer if they fill no word. Bools take a byte.
  Regs pack(llvm::ArrayRef<Reg> elements);
  Regs unpack(llvm::ArrayRef<Reg> words, llvm::Type *element, unsigned count);
  Reg widen(Reg value, llvm::Type *to);
  Reg toFP8(Reg f32, FP8 format, bool towardZero);
  Regs fromFP8(llvm::ArrayRef<Reg> bytes, FP8 format); ///< To f16.
  Reg narrowTowardZero(Reg value, llvm::Type *to);
  Reg divide(Reg lhs, Reg rhs);
  Reg divideByUniform(Reg lhs, Reg rhs);
  Reg exp2(Reg value, bool flushDenormals);
  Reg sqrt(Reg value);
  Reg rsqrt(Reg value);

  // Threads.cpp: identity, shuffles and barriers.
  Reg getThreadId();
  Reg getBlockId(unsigned axis);
  Reg getNumBlocks(unsigned axis);
  /// `memberMask` has the participating lanes.
  Reg shuffle(Reg value, Reg lane, bool isButterfly, Reg memberMask);
  Reg electOne();
  void syncWarp(Reg memberMask);
  /// `operation` is, say, "max.s32". Over a whole warp.
  Reg reduceInWarp(llvm::StringRef operation, Reg value);
  void createBarrier(Reg id, unsigned threads, bool waits = true);
  /// Whether `predicate` holds in any of the threads. The second is also a barrier.
  Reg voteInWarp(Reg predicate, Reg memberMask);
  Reg voteAtBarrier(Reg predicate, unsigned id, unsigned threads);
  /// Waits for the threads of the cluster that have not exited.
  void syncCluster();
  /// The same shared address in another CTA of the cluster.
  Reg createMapa(Reg address, Reg rank);
  void setMaxRegisters(unsigned count, bool isIncrease);
  /// Waits until the kernel before this one on the stream has ended and its writes are visible.
  void createGridDepWait();
  /// Ends the basic block for ptxas, with a branch that it cannot fold.
  void emitSchedulingBarrier();
  void fenceAsyncProxy();
  void fence(llvm::StringRef scope);
  void initMbarrier(Address barrier, unsigned arrivals);
  void arrive(Address barrier, Reg predicate, bool isInCluster = false);
  void expectBytes(Address barrier, unsigned bytes);
  void waitParity(Address barrier, Reg parity);

  // Memory.cpp. `qualifiers` start with the state space, as in ".global.cg".
  /// If the predicate is false, returns `fill`, which also sets the number and type of the words.
  Regs load(llvm::StringRef qualifiers, Address address, llvm::ArrayRef<Reg> fill, Reg predicate);
  void store(llvm::StringRef qualifiers, Address address, llvm::ArrayRef<Reg> words, Reg predicate);
  Regs loadMatrices(Address address, unsigned count, bool transposed);
  void storeMatrices(Address address, llvm::ArrayRef<Reg> words, bool transposed, Reg predicate);
  /// `operation` is, say, ".global.add.u32". Returns zero if the predicate is false.
  /// `expected` is null, except for compare-and-swap. Several `words` form a vector.
  Regs atomic(llvm::StringRef operation, Address address, Reg expected, llvm::ArrayRef<Reg> words,
              Reg predicate);
  /// The same for a relaxed bfloat16 addition, as a compare-and-swap loop: sm_80 has no
  /// instruction.
  Reg atomicAddBFloat16(llvm::StringRef scope, Address address, Reg bits, Reg predicate);
  void reduce(llvm::StringRef operation, Address address, llvm::ArrayRef<Reg> words, Reg predicate);
  /// Copies `bytes`, of which all after the first `readBytes` become zero. That may be a bool
  /// instead, for all or none.
  void copyAsync(Address shared, Address global, unsigned bytes, Reg readBytes, Reg predicate);
  void createAsyncCommit();
  void createAsyncWait(unsigned pending);
  void arriveAfterCopies(Address barrier);
  /// `multicastMask`, if not 0, is the mask of the cluster's CTAs that all receive the box.
  void loadTensor(Address shared, Reg map, llvm::ArrayRef<Reg> coordinates, Address barrier,
                  uint16_t multicastMask);
  void storeTensor(Address shared, Reg map, llvm::ArrayRef<Reg> coordinates);
  void createBulkCommit();
  /// Waits until all but the newest groups have read their source or, if `untilWritten`, are done.
  void createBulkWait(unsigned pending, bool untilWritten);
  void prefetchTensorMap(Reg map);

  // TensorCores.cpp. Types have their PTX names.
  Regs createMmaSync(llvm::StringRef leftType, llvm::StringRef rightType, unsigned kSize,
                     llvm::ArrayRef<Reg> left, llvm::ArrayRef<Reg> right, llvm::ArrayRef<Reg> acc);
  Regs createWgmma(const Wgmma &mma);
  /// Returns `results`, now safe to use. `liveOperands` stay unchanged until here.
  Regs createWgmmaWait(unsigned pending, llvm::ArrayRef<Reg> results,
                       llvm::ArrayRef<Reg> liveOperands);

private:
  friend class Assembly;
  std::pair<Reg, unsigned> selectHalf(Reg value);
  Reg packWord(llvm::ArrayRef<Reg> elements);
  Reg packBytes(llvm::ArrayRef<Reg> bytes);
  Reg convertPair(Reg low, Reg high, FP8 format);

  /// What lets `pack` undo an `unpack`, and convert two elements with one instruction.
  llvm::DenseMap<Reg, std::pair<Reg, unsigned>> offsetsInWords;
  llvm::DenseMap<Reg, std::pair<Reg, FP8>> narrowedFrom;
  llvm::DenseMap<std::pair<Reg, llvm::BasicBlock *>, std::pair<Reg, Reg>> reciprocals;
};

} // namespace tegula::ptx

#endif // TEGULA_PTX_BUILDER_H
