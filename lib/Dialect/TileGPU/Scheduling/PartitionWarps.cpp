// Warp specialization. Each producer is the backward slice of the ops that are assigned to it, and
// the consumer is the rest. Arithmetic and control flow that several partitions need is duplicated.
//
//   for i:                                      warp_specialize
//     async_copy(c, i) {partition = 1}    =>      producer:  for i:  async_copy(c, i)
//     use(consumer_wait(c))                       consumer:  for i:  use(consumer_wait(c))
//
// A producer's slice must have no side effect but its assigned ops, and must read only memory that
// the kernel does not change.
#include "Channels.h"
#include "Schedule.h"

#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Dialect/TileGPU/DeadCode.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

void tgpu::partitionWarps(func::FuncOp kernel) {
  SmallVector<SmallVector<Operation *>> assigned;
  kernel.walk([&](Operation *op) {
    auto schedule = op->getAttrOfType<ScheduleAttr>(scheduleName);
    if (!schedule || schedule.getPartition() == 0)
      return;
    assert(op->use_empty() && "partitions communicate only through channels");
    op->removeAttr(scheduleName);
    assigned.resize(std::max<size_t>(assigned.size(), schedule.getPartition()));
    assigned[schedule.getPartition() - 1].push_back(op);
  });
  llvm::erase_if(assigned, [](ArrayRef<Operation *> ops) { return ops.empty(); });
  assert(!assigned.empty() && "no op is assigned to a producer");

  Block &entry = kernel.front();
  auto specialize = TileBuilder(entry.getTerminator())
                        .create<WarpSpecializeOp>(nullptr, nullptr, nullptr, assigned.size() + 1);
  Block &consumer = specialize.getConsumer().emplaceBlock();
  for (Operation &op :
       llvm::make_early_inc_range(llvm::make_range(entry.begin(), specialize->getIterator())))
    if (!isa<ChannelOp>(op))
      op.moveBefore(&consumer, consumer.end());

  for (auto [producer, ops] : llvm::zip(specialize.getProducers(), assigned)) {
    IRMapping clones;
    OpBuilder builder = OpBuilder::atBlockEnd(&producer.emplaceBlock());
    for (Operation &op : consumer)
      builder.clone(op, clones);
    BackwardSlice slice(specialize);
    for (Operation *op : ops)
      slice.add(clones.lookup(op));
    assert(llvm::none_of(slice.getOps(), llvm::IsaPred<ConsumerWaitOp, StoreOp, AtomicOp>) &&
           "a producer depends on the consumer");
    eraseOutsideSlice(producer.front(), slice);
  }
  for (ArrayRef<Operation *> ops : assigned)
    for (Operation *op : ops)
      op->erase();
}
