// Checks the uniformity analysis against execution, under `tgpu.check_uniformity`.
//
// Each thread hashes every scalar that the analysis calls uniform, and the threads of a program
// compare their hashes when it ends. That adds no barrier before the end, so it hides no race.
#include "Emitter.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

void Emitter::startUniformityCheck() {
  // After a cluster's reduction, only its first block has defined values.
  if (!setting::checkUniformity.get(kernel) || getConfig(kernel).splitK > 1)
    return;
  llvm::BasicBlock &entry = function->getEntryBlock();
  uniformityHash = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(getInt64Ty());
  CreateStore(getInt64(0), uniformityHash);
}

void Emitter::hashUniformScalars(Operation *op) {
  if (!uniformityHash || op->getParentOfType<tile::ReduceOp>() ||
      op->getParentOfType<tile::ScanOp>())
    return;
  for (Value result : op->getResults()) {
    bool isScalar = result.getType().isIntOrFloat() || isa<tile::PointerType>(result.getType());
    if (!isScalar || result.use_empty() || !uniformity.isUniformAndConverged(result))
      continue;
    constexpr uint64_t multiplier = 0x9E3779B97F4A7C15;
    Reg bits = CreateBitCast(getScalar(result), getIntNTy(tile::getBitWidth(result.getType())));
    Reg hash = CreateLoad(getInt64Ty(), uniformityHash);
    hash = CreateAdd(hash, CreateZExt(bits, getInt64Ty()));
    CreateStore(CreateMul(hash, getInt64(multiplier)), uniformityHash);
  }
}

void Emitter::finishUniformityCheck() {
  if (!uniformityHash)
    return;
  // The high bits of a multiplicative hash depend on all of its input.
  constexpr unsigned comparedBits = 8;
  Reg hash = CreateLoad(getInt64Ty(), uniformityHash), differs = getFalse();
  for (unsigned bit : llvm::seq(comparedBits)) {
    Reg isSet = CreateIsNeg(CreateShl(hash, bit));
    Reg isSetInAny = voteInProgram(isSet);
    Reg isClearInAny = voteInProgram(CreateNot(isSet));
    differs = createOr(differs, createAnd(isSetInAny, isClearInAny));
  }
  emitAssertionFailure(differs, "threads disagree on a value that the analysis calls uniform",
                       kernel.getLoc());
}
