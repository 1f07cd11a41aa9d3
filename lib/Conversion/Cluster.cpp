// The reduction that completes split-K, through distributed shared memory.
//
// Every CTA has the tile in the same layout, so a thread exchanges data only with the same thread
// of its peers. Each stores its registers as vectors. The CTA of rank r then adds vectors r,
// r + clusterSize, ... of all CTAs, and writes the totals over those of rank 0, which loads them.
#include "Emitter.h"
#include "tegula/Analysis/Scratch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

namespace {
class ClusterReducer {
public:
  ClusterReducer(Emitter &e, ClusterReduceOp op)
      : e(e), clusterSize(getConfig(op).splitK), element(e.convertType(op.getType())),
        vectorSize(std::min(vectorBytes / getElementBytes(op),
                            e.getLayoutOf(op.getType()).getNumRegisters())),
        stride(vectorSize * getElementBytes(op) * e.numThreads),
        threadAddress(e.getSharedAddress(op)) {
    threadAddress =
        e.CreateAdd(threadAddress, e.CreateMul(e.thread, e.getInt32(stride / e.numThreads)));
  }

  void exchange(MutableArrayRef<Reg> registers) {
    unsigned vectorCount = registers.size() / vectorSize;
    for (unsigned index : llvm::seq(vectorCount))
      e.store(".shared", {threadAddress, index * stride},
              e.pack(registers.slice(index * vectorSize, vectorSize)), nullptr);
    e.syncCluster();
    reduceAssignedVectors(vectorCount);
    e.syncCluster();
    for (unsigned index : llvm::seq(vectorCount))
      llvm::copy(e.loadShared({threadAddress, index * stride}, element, vectorSize),
                 &registers[index * vectorSize]);
  }

private:
  void reduceAssignedVectors(unsigned vectorCount) {
    Reg rank = e.CreateURem(e.getBlockId(0), e.getInt32(clusterSize));
    Reg start = e.CreateAdd(threadAddress, e.CreateMul(rank, e.getInt32(stride)));
    auto peerAddresses = llvm::map_to_vector(llvm::seq(clusterSize), [&](unsigned peer) {
      return e.createMapa(start, e.getInt32(peer));
    });
    auto getPredicate = [&](unsigned first) {
      return first + clusterSize <= vectorCount
                 ? nullptr
                 : e.CreateICmpULT(rank, e.getInt32(vectorCount - first));
    };
    // All loads come before the first store, because they cannot be reordered with it.
    SmallVector<Regs> totals;
    Regs zeros = e.pack(Regs(vectorSize, llvm::Constant::getNullValue(element)));
    for (unsigned first = 0; first < vectorCount; first += clusterSize) {
      auto parts = llvm::map_to_vector(peerAddresses, [&](Reg peerAddress) {
        return e.unpack(
            e.load(".shared::cluster", {peerAddress, first * stride}, zeros, getPredicate(first)),
            element, vectorSize);
      });
      for (const Regs &part : llvm::drop_begin(parts))
        for (auto [total, term] : llvm::zip(parts[0], part))
          total = element->isIntegerTy() ? e.CreateAdd(total, term) : e.CreateFAdd(total, term);
      totals.push_back(e.pack(parts[0]));
    }
    for (unsigned first = 0; first < vectorCount; first += clusterSize)
      e.store(".shared::cluster", {peerAddresses[0], first * stride}, totals[first / clusterSize],
              getPredicate(first));
  }

  Emitter &e;
  unsigned clusterSize;
  llvm::Type *element;
  unsigned vectorSize, stride; ///< The elements of a vector, and the bytes from one to the next.
  Reg threadAddress;
};
} // namespace

void Emitter::emit(ClusterReduceOp op) {
  Regs registers = values.lookup(op.getSource());
  size_t perRound = getScratch(op).bytes / numThreads / getElementBytes(op);
  ClusterReducer reducer(*this, op);
  for (size_t first = 0; first < registers.size(); first += perRound)
    reducer.exchange(MutableArrayRef(registers).slice(first, perRound));
  bind(op, registers);
}
