// The only place where a multiplication and an addition become an FMA. It runs before any pass
// clones or moves arithmetic, and neither LLVM nor ptxas may contract, so a value has the same
// rounding in all its uses and in every variant.
//
//   %p = arith.mulf %a, %b           =>      %s = math.fma %a, %b, %c
//   %s = arith.addf %p, %c
//
// An FMA keeps the product's rounding error, which is all that remains of `x * c - max(x * c)`:
// 1e22 for x = -1e30. So a product stays rounded if
//
//  - anything else uses it, here or where the kernel computes the same sum again;
//  - either term is derived from a maximum or a minimum; or
//  - the sum is an exponent, or a difference within one, since its other term may be a maximum
//    that another kernel stored.
#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "mlir/IR/Matchers.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_CONTRACTFMA
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static bool isSum(Operation *op) { return isa_and_nonnull<arith::AddFOp, arith::SubFOp>(op); }

static bool forwardsElements(Operation *op) {
  return isView(op) || isa<tile::SplatOp, tile::UnsplatOp, tile::HintOp>(op);
}

static bool scalesElements(Operation *op) {
  return forwardsElements(op) || isa<arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::ExtFOp,
                                     arith::TruncFOp, arith::SelectOp>(op);
}

/// Whether `op` selects the larger or the smaller of values that are not constants.
static bool computesExtremum(Operation *op) {
  if (isa<tile::ReduceOp, tile::ScanOp>(op))
    return llvm::any_of(op->getRegion(0).getOps(),
                        [](Operation &inner) { return computesExtremum(&inner); });
  if (isa<arith::SelectOp>(op) && op->getOperand(0).getDefiningOp<arith::CmpFOp>())
    op = op->getOperand(0).getDefiningOp();
  return isa<arith::MaxNumFOp, arith::MinNumFOp, arith::MaximumFOp, arith::MinimumFOp,
             arith::CmpFOp>(op) &&
         llvm::none_of(op->getOperands(),
                       [](Value operand) { return matchPattern(operand, m_Constant()); });
}

/// The values that are an extremum, or a multiple of one plus other terms. An accumulator that a
/// loop carries is neither.
static DenseSet<Value> collectExtrema(func::FuncOp kernel) {
  DenseMap<Value, SmallVector<Value, 2>> successors;
  SetVector<Value> extrema;
  auto addIncomingEdges = [&](Value value) {
    for (Value source : getIncomingValues(value))
      if (!isa<BlockArgument>(value) || !isSum(source.getDefiningOp()))
        successors[source].push_back(value);
  };
  kernel.walk([&](Operation *op) {
    if (computesExtremum(op))
      extrema.insert_range(op->getResults());
    if (scalesElements(op) || isSum(op) || isa<tile::GatherOp, tile::ReduceOp>(op))
      for (Value operand : op->getOperands())
        if (isa<FloatType>(getElementType(operand)))
          successors[operand].push_back(op->getResult(0));
    llvm::for_each(op->getResults(), addIncomingEdges);
    for (Region &region : op->getRegions())
      llvm::for_each(region.getArguments(), addIncomingEdges);
  });
  for (size_t index = 0; index < extrema.size(); ++index)
    extrema.insert_range(successors.lookup(extrema[index]));
  return {extrema.begin(), extrema.end()};
}

/// Whether `value`, perhaps scaled, converted or rearranged, is the operand of an exponential. With
/// `mayBeTerm`, a term of that operand counts too.
static bool isExponent(Value value, bool mayBeTerm, unsigned depth = 6) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    if (auto call = dyn_cast<tile::LibdeviceOp>(user))
      return call.getSymbol().contains("exp");
    if (isa<math::ExpOp, math::Exp2Op, math::ExpM1Op>(user))
      return true;
    bool isClamp = isa<arith::MinNumFOp, arith::MinimumFOp>(user);
    return depth && (scalesElements(user) || isClamp || (mayBeTerm && isSum(user))) &&
           isExponent(user->getResult(0), mayBeTerm, depth - 1);
  });
}

/// Groups the sums that apply the same ops to the same arrays, as two loops over one row do.
static llvm::MapVector<llvm::hash_code, SmallVector<Operation *>> groupSums(func::FuncOp kernel) {
  DenseMap<Value, llvm::hash_code> hashes;
  auto getHash = [&](Value value) { return hashes.lookup_or(value, hash_value(value)); };
  llvm::MapVector<llvm::hash_code, SmallVector<Operation *>> groups;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      for (auto [carried, initial] : llvm::zip(loop.getRegionIterArgs(), loop.getInitArgs()))
        if (isa<tile::PointerType>(getElementType(carried)))
          hashes.insert({carried, getHash(initial)});
    if (op->getNumResults() != 1 || op->getNumRegions())
      return;
    llvm::hash_code hash = hash_value(op->getName());
    if (forwardsElements(op) || isa<tile::OffsetOp, tile::LoadOp>(op))
      hash = getHash(op->getOperand(0));
    else if (isa<FloatType>(getElementType(op->getResult(0))))
      hash = llvm::hash_combine(
          hash, llvm::hash_combine_range(llvm::map_range(op->getOperands(), getHash)));
    hashes[op->getResult(0)] = hash;
    if (isSum(op))
      groups[hash].push_back(op);
  });
  return groups;
}

static void contract(Operation *sum, unsigned productIndex) {
  TileBuilder builder(sum);
  auto product = sum->getOperand(productIndex).getDefiningOp<arith::MulFOp>();
  Value factor = product.getRhs(), addend = sum->getOperand(1 - productIndex);
  if (isa<arith::SubFOp>(sum)) {
    Value &subtracted = productIndex == 1 ? factor : addend;
    subtracted = builder.createOrFold<arith::NegFOp>(subtracted);
  }
  sum->replaceAllUsesWith(builder.create<math::FmaOp>(product.getLhs(), factor, addend));
  sum->erase();
  product.erase();
}

namespace {
struct ContractFma : tgpu::impl::ContractFmaBase<ContractFma> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!setting::fuseMultiplyAdd.get(kernel))
      return;
    DenseSet<Value> extrema = collectExtrema(kernel);
    auto canContract = [&](Operation *sum, unsigned productIndex) {
      auto product = sum->getOperand(productIndex).getDefiningOp<arith::MulFOp>();
      return product && product->hasOneUse() && product->getBlock() == sum->getBlock() &&
             !extrema.contains(sum->getResult(0)) &&
             !isExponent(sum->getResult(0), /*mayBeTerm=*/isa<arith::SubFOp>(sum));
    };
    SmallVector<std::pair<Operation *, unsigned>> contractions;
    for (const auto &[hash, sums] : groupSums(kernel))
      for (unsigned productIndex : {0, 1})
        if (llvm::all_of(sums, [&](Operation *sum) { return canContract(sum, productIndex); })) {
          for (Operation *sum : sums)
            contractions.emplace_back(sum, productIndex);
          break;
        }
    for (auto [sum, productIndex] : contractions)
      contract(sum, productIndex);
  }
};
} // namespace
