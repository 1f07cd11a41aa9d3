#include "tegula/Compiler/CheckAnalyses.h"

#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Footprint.h"
#include "tegula/Compiler/Pipelines.h"
#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/AffineForm.h"
#include "tegula/Dialect/TileGPU/Passes.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;
using Predicate = arith::CmpIPredicate;

/// The entries of the table in which an access records its addresses.
constexpr int64_t tableSize = 1 << 14;

static bool isPointer(Value value) { return isa<tile::PointerType>(getElementType(value)); }

static bool isTileAccess(Operation *op) {
  return isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(op);
}

static Value getMask(Operation *access) {
  return TypeSwitch<Operation *, Value>(access).Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(
      [](auto masked) { return masked.getMask(); });
}

/// An integer's value or a pointer's address, as `i64`.
static Value createNumber(TileBuilder &builder, Value value) {
  if (!isPointer(value))
    return builder.resize(value, builder.getI64Type());
  return builder.create<tile::PointerCastOp>(
      tile::withElementType(value.getType(), builder.getI64Type()), value);
}

/// Does not fold `rhs`, which may be a placeholder.
static Value createComparison(TileBuilder &builder, Predicate predicate, Value lhs, Value rhs) {
  if (getShape(rhs) != getShape(lhs))
    rhs = isTile(rhs) ? builder.broadcast(rhs, getShape(lhs))
                      : builder.create<tile::SplatOp>(lhs.getType(), rhs);
  return builder.create<arith::CmpIOp>(predicate, lhs, rhs);
}

static void assertClaim(TileBuilder &builder, Predicate predicate, Value lhs, Value rhs,
                        const Twine &claim) {
  Value isSatisfied = createComparison(builder, predicate, lhs, rhs);
  builder
      .create<tile::AssertOp>(isSatisfied, ("an analysis or a hint wrongly claims " + claim).str())
      ->setAttr("tile.analysis_check", builder.getUnitAttr());
}

static void assertDivisible(TileBuilder &builder, Value number, int64_t divisor,
                            const Twine &claim) {
  Value remainder = builder.binary<arith::AndIOp>(number, divisor - 1);
  assertClaim(builder, Predicate::eq, remainder, builder.zero(number.getType()), claim);
}

namespace {
class ClaimChecker {
public:
  explicit ClaimChecker(func::FuncOp kernel)
      : kernel(kernel), specializer(kernel), axisInfo(specializer), affine(axisInfo) {}

  void check(Value value);

  /// Placeholders for the arguments that will hold the symbolic bounds of ranges.
  llvm::MapVector<Attribute, Value> bounds;

private:
  void checkRange(TileBuilder &builder, Value number, const IntegerRange &range);
  void checkAxis(TileBuilder &builder, Value value, Value number, unsigned axis);
  void checkAffineForm(TileBuilder &builder, Value value, Value number);
  void checkMaskBounds(TileBuilder &builder, Value mask);

  func::FuncOp kernel;
  Specializer specializer;
  AxisInfoAnalysis axisInfo;
  AffineDecomposer affine;
};
} // namespace

void ClaimChecker::checkRange(TileBuilder &builder, Value number, const IntegerRange &range) {
  for (auto [bound, predicate] :
       {std::pair(range.low, Predicate::sge), std::pair(range.high, Predicate::sle)}) {
    Value limit = builder.constant(builder.getI64Type(), static_cast<int64_t>(bound.min));
    if (bound.isSymbolic()) {
      Value &argument = bounds[bound.getHostExpr(builder.getContext()).attribute];
      if (!argument)
        argument = TileBuilder(&kernel.front().front()).zero(builder.getI64Type());
      limit = argument;
    }
    assertClaim(builder, predicate, number, limit, "a range");
  }
}

void ClaimChecker::checkAxis(TileBuilder &builder, Value value, Value number, unsigned axis) {
  ArrayRef<int64_t> shape = getShape(value);
  if (shape[axis] == 1)
    return;
  auto limit = static_cast<int64_t>(llvm::PowerOf2Ceil(shape[axis]));
  Value indices = builder.iota(shape, axis);
  auto gatherGroupStarts = [&](int64_t groupSize) -> Value {
    Value starts = builder.broadcast(builder.binary<arith::AndIOp>(indices, -groupSize), shape);
    return builder.create<tile::GatherOp>(number.getType(), number, starts, axis);
  };
  if (int64_t constancy = axisInfo.getConstancy(value, axis, limit); constancy > 1)
    assertClaim(builder, Predicate::eq, number, gatherGroupStarts(constancy),
                "constancy " + Twine(constancy));
  if (int64_t contiguity = axisInfo.getContiguity(value, axis, limit); contiguity > 1) {
    int64_t step = isPointer(value) ? getElementBytes(tile::getPointeeType(value.getType())) : 1;
    std::string claim = "contiguity " + std::to_string(contiguity);
    Value starts = gatherGroupStarts(contiguity);
    Value distances = createNumber(builder, builder.binary<arith::AndIOp>(indices, contiguity - 1));
    assertDivisible(builder, starts, contiguity * step, claim);
    assertClaim(builder, Predicate::eq, number,
                builder.add(starts, builder.binary<arith::MulIOp>(distances, step)), claim);
  }
}

void ClaimChecker::checkAffineForm(TileBuilder &builder, Value value, Value number) {
  AffineForm form = affine.getAffineForm(value);
  if (form.base == value || form.nonAffinePart == value)
    return;
  bool isExact = isPointer(value) || affine.guardExact(value);
  Value sum = form.materialize(builder, getShape(value),
                               isExact ? builder.getI64Type() : getElementType(value));
  if (form.base)
    sum = builder.offset(form.base, sum);
  assertClaim(builder, Predicate::eq, number, createNumber(builder, sum), "an affine form");
}

void ClaimChecker::checkMaskBounds(TileBuilder &builder, Value mask) {
  MaskBounds form = affine.getMaskBounds(mask);
  if (form.nonAffinePart == mask)
    return;
  Value expected = form.nonAffinePart;
  for (const Bound &bound : form.bounds) {
    Value indices = createNumber(builder, builder.iota(getShape(mask), bound.axis));
    indices = builder.add(indices, createNumber(builder, bound.start));
    Value limit = createNumber(builder, bound.limit);
    expected = builder.createAnd(
        expected,
        createComparison(builder, bound.isUpper ? Predicate::slt : Predicate::sge, indices, limit));
  }
  assertClaim(builder, Predicate::eq, mask, expected, "the bounds of a mask");
}

void ClaimChecker::check(Value value) {
  constexpr int64_t maxDivisor = 16;
  TileBuilder builder = TileBuilder::after(value);
  Value number = createNumber(builder, value);
  bool isMask = getElementType(value).isInteger(1);
  if (!isMask && !isPointer(value)) {
    IntegerRangeAnalysis &ranges = axisInfo.getRanges();
    IntegerRange known = ranges.getStaticRange(value), guarded = ranges.getLaunchRange(value);
    auto isSame = [](const IntegerRange &lhs, const IntegerRange &rhs) {
      return lhs.low.isSameAs(rhs.low) && lhs.high.isSameAs(rhs.high);
    };
    if (!isSame(known, IntegerRange::getFull(tile::getBitWidth(value.getType()))))
      checkRange(builder, number, known);
    if (!isSame(guarded, known) && ranges.guard(guarded.assumptions))
      checkRange(builder, number, guarded);
  }
  if (int64_t divisor = isMask ? 1 : axisInfo.getDivisibility(value, maxDivisor); divisor > 1)
    assertDivisible(builder, number, divisor, "divisibility by " + Twine(divisor));
  for (unsigned axis : llvm::seq<unsigned>(getShape(value).size()))
    checkAxis(builder, value, number, axis);
  if (isTile(value) && isMask)
    checkMaskBounds(builder, value);
  else if (isTile(value))
    checkAffineForm(builder, value, number);
}

/// The integers and pointers to check. Large tiles are checked only where an access uses them,
/// and a long unrolled kernel only at its ends.
static SmallVector<Value> collectValues(func::FuncOp kernel) {
  constexpr int64_t maxSize = 1024, maxCountAtEachEnd = 512;
  SetVector<Value> values;
  auto addSmall = [&](ValueRange range) {
    for (Value value : range)
      if (tile::getSize(value.getType()) <= maxSize &&
          (isPointer(value) || getElementType(value).isInteger()))
        values.insert(value);
  };
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isView(op) && !isa<arith::ConstantOp, tile::SplatOp>(op))
      addSmall(op->getResults());
    if (isTileAccess(op))
      for (Value operand : {op->getOperand(0), getMask(op)})
        if (operand)
          values.insert(operand);
    if (!isa<func::FuncOp, scf::ForOp, scf::WhileOp, scf::IfOp>(op))
      return WalkResult::skip();
    for (Region &region : op->getRegions())
      addSmall(region.getArguments());
    return WalkResult::advance();
  });
  SmallVector<Value> result(values.getArrayRef());
  if (result.size() > 2 * maxCountAtEachEnd)
    result.erase(result.begin() + maxCountAtEachEnd, result.end() - maxCountAtEachEnd);
  return result;
}

static bool hasOverlappingArguments(func::FuncOp kernel, const Launch &sample) {
  SmallVector<std::pair<int64_t, int64_t>> storages;
  for (auto [value, argument] : llvm::zip(kernel.getArguments(), sample.arguments))
    if (isPointer(value))
      storages.emplace_back(argument.storageBegin, argument.storageEnd);
  llvm::sort(storages);
  return llvm::adjacent_find(storages, [](auto lhs, auto rhs) { return rhs.first < lhs.second; }) !=
         storages.end();
}

/// For each access of `kernel`, those that the footprint analysis calls disjoint from it. That
/// analysis reads structured accesses, so it runs on a copy, whose guards go to `kernel`.
static llvm::MapVector<Operation *, SmallVector<Operation *>>
findDisjointAccesses(func::FuncOp kernel) {
  constexpr StringLiteral indexName = "tgpu.access_index";
  constexpr size_t maxAccesses = 32;
  auto collect = [](func::FuncOp function, function_ref<bool(Operation *)> matches) {
    SmallVector<Operation *> ops;
    function.walk([&](Operation *op) {
      if (matches(op) && ops.size() < maxAccesses)
        ops.push_back(op);
    });
    return ops;
  };
  OwningOpRef<func::FuncOp> copy = kernel.clone();
  SmallVector<Operation *> originals = collect(kernel, isTileAccess);
  // Raising keeps an access's discardable attributes.
  for (auto [index, access] : llvm::enumerate(collect(*copy, isTileAccess)))
    access->setAttr(indexName, Builder(kernel).getIndexAttr(static_cast<int64_t>(index)));
  auto getOriginal = [&](Operation *op) {
    return originals[op->getAttrOfType<IntegerAttr>(indexName).getInt()];
  };
  auto passes = PassManager::on<func::FuncOp>(kernel.getContext());
  passes.addPass(createRaiseAccesses());
  passes.addPass(createNarrowIndices());
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createCSEPass());
  llvm::MapVector<Operation *, SmallVector<Operation *>> disjoint;
  if (failed(passes.run(*copy)))
    return disjoint;
  Specializer specializer(*copy), original(kernel);
  SmallVector<Operation *> raised =
      collect(*copy, [&](Operation *op) { return op->hasAttr(indexName); });
  for (auto [index, first] : llvm::enumerate(raised))
    for (Operation *second : ArrayRef(raised).take_front(index))
      if (!(isa<LoadOp>(first) && isa<LoadOp>(second)) &&
          guardDisjointAccesses(first, second, specializer)) {
        disjoint[getOriginal(first)].push_back(getOriginal(second));
        disjoint[getOriginal(second)].push_back(getOriginal(first));
      }
  for (Attribute guard : specializer.guards())
    original.guard(HostExpr(guard));
  return disjoint;
}

/// Each access records its addresses and its program in a hash table of its own, and must not find
/// them in the tables of the accesses that are disjoint from it. A collision can only hide a bug.
static void checkDisjoint(const llvm::MapVector<Operation *, SmallVector<Operation *>> &disjoint,
                          Value tables) {
  constexpr int64_t addressBits = 48, maxPrograms = 1 << 15;
  for (const auto &[access, others] : disjoint) {
    TileBuilder builder(access);
    Value program;
    for (unsigned axis : {2, 1, 0}) {
      program =
          builder.mul(program, createNumber(builder, builder.create<tile::NumProgramsOp>(axis)));
      program =
          builder.add(program, createNumber(builder, builder.create<tile::ProgramIdOp>(axis)));
    }
    Value addresses = createNumber(builder, access->getOperand(0));
    Value keys = builder.add(addresses, builder.binary<arith::ShLIOp>(program, addressBits));
    Value buckets = builder.binary<arith::RemUIOp>(addresses, tableSize - 1);
    Value mask = builder.createSLT(program, builder.constant(program.getType(), maxPrograms));
    mask = builder.broadcast(builder.createAnd(mask, getMask(access)), getShape(keys));
    auto createPointers = [&](Operation *owner) {
      int64_t start = (disjoint.find(owner) - disjoint.begin()) * tableSize;
      return builder.offset(tables, builder.binary<arith::AddIOp>(buckets, start));
    };
    Value absent = builder.binary<arith::AddIOp>(keys, 1);
    for (Operation *other : others) {
      Value found =
          builder.create<tile::LoadOp>(keys.getType(), createPointers(other), mask, absent);
      assertClaim(builder, Predicate::ne, found, keys, "that two accesses are disjoint");
    }
    builder.create<tile::StoreOp>(createPointers(access), keys, mask);
  }
}

llvm::Expected<CheckedKernel> tegula::buildCheckedKernel(StringRef tileIR, const Launch &sample) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.loadDialect<tile::TileDialect>();
  auto module = parseSourceString<ModuleOp>(tileIR, &context);
  func::FuncOp kernel = module ? tile::getKernel(*module) : nullptr;
  if (!kernel || kernel.getNumArguments() != sample.arguments.size())
    return llvm::createStringError("no kernel that takes these arguments");
  DictionaryAttr attributes = kernel->getDiscardableAttrDictionary();
  Specializer::attachSample(kernel, sample);

  llvm::MapVector<Operation *, SmallVector<Operation *>> disjoint;
  if (hasOverlappingArguments(kernel, sample))
    disjoint = findDisjointAccesses(kernel);
  ClaimChecker checker(kernel);
  for (Value value : collectValues(kernel))
    checker.check(value);

  CheckedKernel result{.scratchBytes = disjoint.size() * tableSize * sizeof(int64_t)};
  HostProgram host(result.nodes, sample.arguments.size());
  for (Attribute guard : Specializer(kernel).guards())
    result.guards.push_back(host.add(HostExpr(guard)));
  auto appendArgument = [&](Type type) {
    (void)kernel.insertArgument(kernel.getNumArguments(), type, {}, kernel.getLoc());
    return kernel.getArguments().back();
  };
  Type i64 = IntegerType::get(&context, 64);
  checkDisjoint(disjoint, appendArgument(tile::PointerType::get(&context, i64)));
  for (auto [bound, placeholder] : checker.bounds) {
    result.bounds.push_back(host.add(HostExpr(bound)));
    placeholder.replaceAllUsesWith(appendArgument(i64));
  }
  eraseDeadCode(kernel.front());
  kernel->setDiscardableAttrs(attributes);
  llvm::raw_string_ostream stream(result.tileIR);
  module->print(stream, OpPrintingFlags().enableDebugInfo());
  return result;
}

std::optional<std::vector<int64_t>> CheckedKernel::evaluateBounds(const Launch &launch) const {
  std::vector<int64_t> values(nodes.size()), result;
  evaluate(nodes, launch, values.data());
  if (llvm::any_of(guards, [&](NodeId guard) { return values[guard] == 0; }))
    return std::nullopt;
  for (NodeId bound : bounds)
    result.push_back(values[bound]);
  return result;
}
