// The syntax, verifier and queries of tgpu.warp_specialize, and the verifier of its schedule.
#include "tegula/Dialect/TileGPU/TileGPU.h"
#include "tegula/Target/Target.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// A CTA has at most 8 warpgroups, one of which is a consumer.
constexpr unsigned maxProducers = Target::maxThreads / warpgroupSize - 1;

LogicalResult ScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError, unsigned stage,
                                   unsigned, unsigned partition) {
  constexpr unsigned maxStage = 64;
  if (stage > maxStage || partition > maxProducers)
    return emitError() << "stage must be at most " << maxStage << ", and partition at most "
                       << maxProducers;
  return success();
}

ParseResult WarpSpecializeOp::parse(OpAsmParser &parser, OperationState &state) {
  auto parsePartition = [&]() -> ParseResult {
    Region *region = state.addRegion();
    if (parser.parseRegion(*region))
      return failure();
    if (region->empty())
      region->emplaceBlock();
    return success();
  };
  if (parser.parseOptionalAttrDictWithKeyword(state.attributes))
    return failure();
  while (succeeded(parser.parseOptionalKeyword("producer")))
    if (parsePartition())
      return failure();
  return failure(parser.parseKeyword("consumer") || parsePartition());
}

void WarpSpecializeOp::print(OpAsmPrinter &printer) {
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs());
  for (Region &partition : getPartitions()) {
    printer << (&partition == &getConsumer() ? " consumer " : " producer ");
    printer.printRegion(partition);
  }
}

LogicalResult WarpSpecializeOp::verify() {
  size_t partitionCount = getPartitions().size();
  if (partitionCount < 2 || partitionCount > maxProducers + 1)
    return emitOpError() << "needs 1 to " << maxProducers << " producers and a consumer";
  auto isValid = [&](std::optional<ArrayRef<int32_t>> values, function_ref<bool(int32_t)> check) {
    return !values || (values->size() == partitionCount && llvm::all_of(*values, check));
  };
  if (!isValid(getBarriers(), [](int32_t id) { return id >= 1 && id <= 15; }))
    return emitOpError("needs a named barrier from 1 to 15 for each partition");
  if (!isValid(getRegisters(), [](int32_t n) { return n >= 24 && n <= 256 && n % 8 == 0; }))
    return emitOpError("needs a multiple of 8 registers, from 24 to 256, for each partition");
  return success();
}

bool WarpSpecializeOp::isSingleLane(Region &producer) {
  auto check = [](Operation *op) {
    auto copy = dyn_cast<AsyncCopyOp>(op);
    if (!copy)
      return WalkResult(success(llvm::none_of(op->getResults(), isTile)));
    auto channel = copy.getChannel().getDefiningOp<ChannelOp>();
    return WalkResult(success(channel && channel.getKind() == CopyKind::Tma));
  };
  return !producer.walk(check).wasInterrupted();
}
