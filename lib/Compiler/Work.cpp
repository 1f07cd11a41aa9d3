#include "tegula/Compiler/Work.h"

#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Dialect/TileGPU/DeadCode.h"
#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

using Work = std::array<int64_t, 3>;

static bool accessesMemory(Operation *op) {
  return isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::CompareSwapOp>(op);
}

static void addWork(Operation &op, Work &work) {
  auto &[flops, weightedFlops, bytes] = work;
  if (accessesMemory(&op)) {
    Type accessed = tile::getPointeeType(op.getOperand(0).getType());
    bytes += tile::getSize(accessed) * getElementBytes(accessed);
  }
  auto dot = dyn_cast<tile::DotOp>(op);
  int64_t width = dot ? getElementBytes(dot.getLhs()) : 0;
  if (!dot || width > (dot.getPrecision() == tile::Precision::Tf32 ? 4 : 2))
    return;
  int64_t dotFlops = 2 * tile::getSize(dot.getType()) * dot.getLhs().getType().getShape().back();
  flops += dotFlops;
  weightedFlops += dotFlops * width;
}

/// Ends each block by adding its own ops' work to `counters`.
static SmallVector<Operation *> insertCounting(func::FuncOp kernel, Value counters) {
  SmallVector<Operation *> additions;
  kernel.walk([&](Block *block) {
    Work work = {};
    for (Operation &op : *block)
      addWork(op, work);
    TileBuilder builder(block->getTerminator());
    for (auto [index, amount] : llvm::enumerate(work))
      if (amount)
        additions.push_back(builder.create<tile::AtomicOp>(
            builder.getI64Type(), tile::AtomicKind::Add,
            builder.create<tile::OffsetOp>(counters, builder.i32(static_cast<int64_t>(index))),
            builder.constant(builder.getI64Type(), amount), Value(), tile::Ordering::Relaxed,
            tile::Scope::Gpu));
  });
  return additions;
}

std::optional<std::string> tegula::buildWorkCounter(StringRef tileIR) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<tile::TileDialect>();
  auto module = parseSourceString<ModuleOp>(tileIR, &context);
  func::FuncOp kernel = module ? tile::getKernel(*module) : nullptr;
  Type counters = tile::PointerType::get(&context, IntegerType::get(&context, 64));
  if (!kernel ||
      failed(kernel.insertArgument(kernel.getNumArguments(), counters, {}, kernel.getLoc())))
    return std::nullopt;

  SmallVector<Operation *> additions = insertCounting(kernel, kernel.getArguments().back());
  BackwardSlice needed(kernel);
  for (Operation *op : additions)
    needed.add(op);
  if (llvm::any_of(needed.getOps(), [&](Operation *op) {
        return (accessesMemory(op) || isa<tile::InlinePtxOp>(op)) &&
               !llvm::is_contained(additions, op);
      }))
    return std::nullopt;
  eraseOutsideSlice(kernel.front(), needed);
  std::string text;
  llvm::raw_string_ostream(text) << *module;
  return text;
}
