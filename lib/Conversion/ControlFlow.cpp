// Blocks, loops and branches, and the dispatch of all other ops.
#include "Emitter.h"
#include "Join.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

void Emitter::emitBlock(Block &block) {
  for (Operation &op : block) {
    if (op.hasTrait<OpTrait::IsTerminator>())
      break;
    setLocation(op.getLoc());
    if (!emitDivergent(&op))
      emitOp(&op);
    for (Value result : op.getResults())
      if (!values.contains(result))
        bind(result, createPoisonTile(result.getType()).registers);
    hashUniformScalars(&op);
  }
}

void Emitter::emitOp(Operation *op) {
  if (isView(op))
    return emitView(op);
  auto setScalar = [&](Reg value) { bind(op->getResult(0), {value}); };
  auto getProgramCount = [&](unsigned axis) {
    return axis == 0 ? getConfig(kernel).programsPerCTA : 1;
  };
  TypeSwitch<Operation *>(op)
      .Case<scf::ForOp, scf::IfOp, scf::WhileOp, arith::ConstantOp, tile::FloatCastOp,
            tile::InlinePtxOp, tile::IotaOp, tile::HistogramOp, tile::ReduceOp, tile::ScanOp,
            tile::PrintOp, tile::AssertOp, ConvertLayoutOp, LocalAllocOp, LocalLoadOp,
            LocalGatherOp, LoadOp, StoreOp, AtomicOp, MmaOp, MmaWaitOp, AsyncWaitOp, ChannelOp,
            AsyncCopyOp, ProducerStoreOp, ConsumerWaitOp, ConsumerReleaseOp, WarpSpecializeOp,
            ClusterReduceOp>([&](auto typed) { emit(typed); })
      .Case([&](tile::SplatOp splat) {
        bind(splat,
             Regs(getLayoutOf(splat.getType()).getNumRegisters(), getScalar(splat.getSource())));
      })
      .Case<tile::UnsplatOp, MemDescTransOp>([&](auto) { setScalar(getScalar(op->getOperand(0))); })
      .Case([&](tile::NumProgramsOp programs) { setScalar(gridSizes[programs.getAxis()]); })
      .Case([&](ProgramSlotOp id) {
        Reg slot = getBlockId(id.getAxis());
        if (getProgramCount(id.getAxis()) > 1) {
          slot = CreateMul(slot, getInt32(getProgramCount(0)));
          slot = CreateAdd(slot, CreateUDiv(thread, getInt32(numThreads)));
        }
        setScalar(slot);
      })
      .Case([&](NumProgramSlotsOp count) {
        setScalar(
            CreateMul(getNumBlocks(count.getAxis()), getInt32(getProgramCount(count.getAxis()))));
      })
      .Case([&](tile::BarrierOp) { synchronize(); })
      .Case([&](OrderBarrierWaitOp wait) {
        waitOrderBarrier();
        emitSchedulingWait(wait.getHeld());
      })
      .Case([&](OrderBarrierArriveOp) { arriveOrderBarrier(); })
      .Case([&](AsyncCommitGroupOp) { createAsyncCommit(); })
      .Default([&](Operation *) {
        if (!emitElementwise(op))
          fail(op, "cannot be translated to LLVM IR");
      });
}

llvm::BasicBlock *Emitter::createBlock(const Twine &name) {
  return llvm::BasicBlock::Create(Context, name, function);
}

/// Narrow elements are passed between basic blocks packed, as loads produce them and tensor cores
/// consume them.
static bool isPackedAcrossBlocks(Type type) {
  return isa<RankedTensorType>(type) && llvm::is_contained({8u, 16u}, tile::getBitWidth(type)) &&
         getLayout(type).getNumRegisters() * getElementBytes(type) >= 4;
}

Regs Emitter::flatten(ValueRange range) {
  Regs words;
  for (Value value : range)
    words.append(isPackedAcrossBlocks(value.getType())
                     ? pack(getTile(value).gather(0, getLayout(value.getType()).getPackingOrder()))
                     : values.lookup(value));
  return words;
}

void Emitter::unflatten(ValueRange range, ArrayRef<Reg> words) {
  for (Value value : range) {
    Type type = value.getType();
    Tile tile = createPoisonTile(type);
    unsigned size = tile.registers.size();
    if (isPackedAcrossBlocks(type)) {
      tile.scatter(0, tile.layout.getPackingOrder(), unpack(words, convertType(type), size));
      size = size * getElementBytes(type) / 4;
    } else {
      tile.registers = Regs(words.take_front(size));
    }
    bind(value, tile.registers);
    words = words.drop_front(size);
  }
}

Regs Emitter::emitIf(Reg condition, function_ref<Regs()> body, ArrayRef<Reg> otherwise) {
  if (condition == getTrue())
    return body();
  Join then = createBlock("then"), end = createBlock("end");
  end.add(*this, otherwise);
  CreateCondBr(condition, then.block, end.block);
  then.enter(*this);
  end.jump(*this, body());
  end.enter(*this);
  return end.phis;
}

void Emitter::emit(scf::IfOp op) {
  Join branches[] = {createBlock("then"), createBlock("else")}, end = createBlock("end");
  CreateCondBr(getScalar(op.getCondition()), branches[0].block, branches[1].block);
  for (auto [branch, region] : llvm::zip(branches, op->getRegions())) {
    branch.enter(*this);
    if (!region.empty())
      emitBlock(region.front());
    end.jump(*this,
             region.empty() ? Regs() : flatten(region.front().getTerminator()->getOperands()));
  }
  end.enter(*this);
  unflatten(op.getResults(), end.phis);
}

Reg Emitter::hasIterations(scf::ForOp op) {
  Reg lower = getScalar(op.getLowerBound()), upper = getScalar(op.getUpperBound());
  return op.getUnsignedCmp() ? CreateICmpULT(lower, upper) : CreateICmpSLT(lower, upper);
}

// Compares the remaining distance, which cannot overflow as the index can.
Reg Emitter::hasNextIteration(scf::ForOp op, Reg index, Reg nextIndex) {
  Reg upper = getScalar(op.getUpperBound());
  return isOneInteger(op.getStep())
             ? CreateICmpNE(nextIndex, upper)
             : CreateICmpUGT(CreateSub(upper, index), getScalar(op.getStep()));
}

void Emitter::emit(scf::ForOp op) {
  Join body = createBlock("loop"), end = createBlock("end");
  auto branch = [&](Reg continues, Reg index, ValueRange carried) {
    Regs words = flatten(carried);
    end.add(*this, words);
    words.push_back(index);
    body.add(*this, words);
    return CreateCondBr(continues, body.block, end.block);
  };
  branch(hasIterations(op), getScalar(op.getLowerBound()), op.getInitArgs());
  body.enter(*this);
  Reg index = body.phis.back();
  bind(op.getInductionVar(), {index});
  unflatten(op.getRegionIterArgs(), body.phis);
  emitBlock(*op.getBody());
  Reg next = CreateAdd(index, getScalar(op.getStep()));
  Reg continues = hasNextIteration(op, index, next);
  llvm::Instruction *latch = branch(continues, next, op.getYieldedValues());

  // An iteration over whole tiles is already long, but ptxas would still unroll it.
  if (op.getBody()
          ->walk([](Operation *each) { return WalkResult(failure(isa<MmaOp, AsyncCopyOp>(each))); })
          .wasInterrupted()) {
    llvm::MDNode *loop = llvm::MDNode::getDistinct(
        Context, {nullptr, llvm::MDNode::get(
                               Context, llvm::MDString::get(Context, "llvm.loop.unroll.disable"))});
    loop->replaceOperandWith(0, loop);
    latch->setMetadata(llvm::LLVMContext::MD_loop, loop);
  }
  end.enter(*this);
  unflatten(op.getResults(), end.phis);
}

void Emitter::emit(scf::WhileOp op) {
  Join before = createBlock("while"), after = createBlock("do"), end = createBlock("end");
  before.jump(*this, flatten(op.getInits()));
  before.enter(*this);
  unflatten(op.getBeforeArguments(), before.phis);
  emitBlock(*op.getBeforeBody());
  for (auto [value, argument, result] :
       llvm::zip(op.getConditionOp().getArgs(), op.getAfterArguments(), op.getResults())) {
    bind(argument, values.lookup(value));
    bind(result, values.lookup(value));
  }
  CreateCondBr(getScalar(op.getConditionOp().getCondition()), after.block, end.block);
  after.enter(*this);
  emitBlock(*op.getAfterBody());
  before.jump(*this, flatten(op.getYieldOp().getOperands()));
  end.enter(*this);
}
