// Identity, shuffles and synchronization.
#include "Assembly.h"

#include "llvm/IR/IntrinsicsNVPTX.h"

using namespace llvm;
using namespace tegula::ptx;

Reg Builder::getThreadId() { return CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_tid_x, {}); }

Reg Builder::getBlockId(unsigned axis) {
  Intrinsic::ID ids[] = {Intrinsic::nvvm_read_ptx_sreg_ctaid_x,
                         Intrinsic::nvvm_read_ptx_sreg_ctaid_y,
                         Intrinsic::nvvm_read_ptx_sreg_ctaid_z};
  return CreateIntrinsic(ids[axis], {});
}

Reg Builder::getNumBlocks(unsigned axis) {
  Intrinsic::ID ids[] = {Intrinsic::nvvm_read_ptx_sreg_nctaid_x,
                         Intrinsic::nvvm_read_ptx_sreg_nctaid_y,
                         Intrinsic::nvvm_read_ptx_sreg_nctaid_z};
  return CreateIntrinsic(ids[axis], {});
}

Reg Builder::shuffle(Reg value, Reg lane, bool isButterfly, Reg memberMask) {
  if (isa<Constant>(value))
    return value;
  Regs words = pack(value);
  for (Reg &word : words) {
    Reg moved = CreateIntrinsic(
        isButterfly ? Intrinsic::nvvm_shfl_sync_bfly_i32 : Intrinsic::nvvm_shfl_sync_idx_i32, {},
        {memberMask, CreateZExt(word, getInt32Ty()), lane, getInt32(31)});
    word = CreateTrunc(moved, word->getType());
  }
  return unpack(words, value->getType(), 1)[0];
}

Reg Builder::electOne() {
  Assembly code(*this);
  return code.emit("elect.sync _|" + code.out(getInt1Ty()) + ", 0xffffffff;")[0];
}

void Builder::syncWarp(Reg memberMask) {
  CreateIntrinsic(Intrinsic::nvvm_bar_warp_sync, {}, {memberMask});
}

Reg Builder::reduceInWarp(StringRef operation, Reg value) {
  Assembly code(*this);
  std::string result = code.out(getInt32Ty());
  return code.emit(
      formatv("redux.sync.{0} {1}, {2}, 0xffffffff;", operation, result, code.in(value)))[0];
}

void Builder::createBarrier(Reg id, unsigned threads, bool waits) {
  Assembly code(*this);
  auto *constant = dyn_cast<ConstantInt>(id);
  code.emit(formatv("bar.{0} {1}, {2};", waits ? "sync" : "arrive",
                    constant ? utostr(constant->getZExtValue()) : code.in(id), threads));
}

Reg Builder::voteInWarp(Reg predicate, Reg memberMask) {
  return CreateIntrinsic(Intrinsic::nvvm_vote_any_sync, {}, {memberMask, predicate});
}

Reg Builder::voteAtBarrier(Reg predicate, unsigned id, unsigned threads) {
  Assembly code(*this);
  std::string result = code.out(getInt1Ty());
  return code.emit(
      formatv("bar.red.or.pred {0}, {1}, {2}, {3};", result, id, threads, code.in(predicate)))[0];
}

void Builder::syncCluster() {
  Assembly(*this).emit("barrier.cluster.arrive.aligned;\n\tbarrier.cluster.wait.aligned;");
}

Reg Builder::createMapa(Reg address, Reg rank) {
  Assembly code(*this);
  std::string result = code.out(getInt32Ty());
  return code.emit(formatv("mapa.shared::cluster.u32 {0}, {1};", result,
                           Assembly::list(code.in(Regs{address, rank}))),
                   /*isPure=*/true)[0];
}

void Builder::setMaxRegisters(unsigned count, bool isIncrease) {
  Assembly(*this).emit(
      formatv("setmaxnreg.{0}.sync.aligned.u32 {1};", isIncrease ? "inc" : "dec", count));
}

void Builder::createGridDepWait() { Assembly(*this).emit("griddepcontrol.wait;"); }

void Builder::emitSchedulingBarrier() {
  Assembly(*this).emit("{\n\t.reg .b32 time;\n\t.reg .pred zero;\n\tretry:\n\tmov.u32 time, %clock;"
                       "\n\tsetp.eq.u32 zero, time, 0;\n\t@zero bra retry;\n\t}");
}

void Builder::fenceAsyncProxy() { Assembly(*this).emit("fence.proxy.async.shared::cta;"); }

void Builder::fence(StringRef scope) { Assembly(*this).emit("fence.acq_rel." + scope + ";"); }

void Builder::initMbarrier(Address barrier, unsigned arrivals) {
  Assembly code(*this);
  code.emit(formatv("mbarrier.init.shared::cta.b64 {0}, {1};", code.in(barrier), arrivals));
}

void Builder::arrive(Address barrier, Reg predicate, bool isInCluster) {
  Assembly code(*this);
  std::string guard = code.guard(predicate);
  code.emit(guard + "mbarrier.arrive.shared::" + (isInCluster ? "cluster" : "cta") + ".b64 _, " +
            code.in(barrier) + ";");
}

void Builder::expectBytes(Address barrier, unsigned bytes) {
  Assembly code(*this);
  code.emit(
      formatv("mbarrier.arrive.expect_tx.shared::cta.b64 _, {0}, {1};", code.in(barrier), bytes));
}

void Builder::waitParity(Address barrier, Reg parity) {
  Assembly code(*this);
  std::string address = code.in(barrier);
  code.emit("{\n\t.reg .pred done;\n\tretry:\n\tmbarrier.try_wait.parity.shared::cta.b64 done, " +
            address + ", " + code.in(parity) + ";\n\t@!done bra retry;\n\t}");
}
