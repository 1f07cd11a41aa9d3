// Printing and assertions, through the CUDA runtime's vprintf and __assertfail.
#include "Emitter.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

static Reg createString(Emitter &e, StringRef text) {
  return e.CreateAddrSpaceCast(e.CreateGlobalString(text, "string$literal", /*AddressSpace=*/1),
                               e.getPtrTy());
}

static void print(Emitter &e, StringRef format, ArrayRef<Reg> arguments) {
  llvm::BasicBlock &entry = e.GetInsertBlock()->getParent()->getEntryBlock();
  auto *type = llvm::StructType::get(
      e.getContext(), llvm::map_to_vector(arguments, [](Reg each) { return each->getType(); }));
  Reg list = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  for (auto [index, argument] : llvm::enumerate(arguments))
    e.CreateStore(argument, e.CreateStructGEP(type, list, index));
  e.callExternal("vprintf", e.getInt32Ty(), {createString(e, format), list});
}

/// A conversion specification, and the argument that goes with it.
static std::pair<StringRef, Reg> format(Emitter &e, Reg value, Type type, bool isSigned,
                                        bool isHex) {
  if (isHex || isa<tile::PointerType>(type))
    return {"0x%llx", e.CreateZExt(e.CreateBitCast(value, e.getIntNTy(tile::getBitWidth(type))),
                                   e.getInt64Ty())};
  if (type.isFloat(8))
    value = e.fromFP8(value, isa<Float8E5M2Type>(type) ? ptx::FP8::E5M2 : ptx::FP8::E4M3)[0];
  if (isa<FloatType>(type))
    return {"%f", e.CreateFPCast(value, e.getDoubleTy())};
  return {isSigned ? "%lld" : "%llu",
          e.CreateIntCast(value, e.getInt64Ty(), isSigned && !type.isInteger(1))};
}

// The first three values are the program's ids, which tgpu-schedule-tiles put there.
void Emitter::emit(tile::PrintOp op) {
  constexpr unsigned numIds = 3;
  if (op.getValues().size() < numIds)
    return fail(op, "lacks the program's ids");
  Regs ids = llvm::map_to_vector<4>(op.getValues().take_front(numIds),
                                    [&](Value id) { return getScalar(id); });
  // The user's prefix is an argument, never part of the format.
  Reg prefix = createString(*this, op.getPrefix());
  if (op.getValues().size() == numIds)
    emitIf(isOwner(getLayoutOf(op.getValues()[0].getType())), [&] {
      print(*this, "pid (%u, %u, %u)%s\n", {ids[0], ids[1], ids[2], prefix});
      return Regs();
    });
  for (auto [index, value] : llvm::enumerate(op.getValues().drop_front(numIds))) {
    Tile tile = getTile(value);
    Reg owner = isOwner(tile.layout);
    for (uint32_t coordinate : tile.layout.getRegisterCoordinates())
      emitIf(createAnd(owner, isInBounds(tile.layout, coordinate)), [&] {
        Regs arguments = ids;
        std::string text = "pid (%u, %u, %u) idx (";
        for (unsigned axis : llvm::seq(tile.layout.shape.getRank())) {
          text += (axis ? ", %" : "%") +
                  std::to_string(std::to_string(getShape(value)[axis] - 1).size()) + "u";
          arguments.push_back(createAdd(getThreadIndex(tile.layout, axis),
                                        getInt32(tile.layout.shape.getIndex(coordinate, axis))));
        }
        auto [specification, argument] = format(*this, tile[coordinate], getElementType(value),
                                                op.getIsSigned()[numIds + index], op.getHex());
        arguments.append({prefix, argument});
        text += op.getValues().size() > numIds + 1 ? ")%s(operand " + std::to_string(index) + ") "
                                                   : ")%s";
        print(*this, (text + specification + "\n").str(), arguments);
        return Regs();
      });
  }
}

void Emitter::emit(tile::AssertOp op) {
  Tile condition = getTile(op.getCondition());
  Reg isViolated = getFalse();
  for (uint32_t coordinate : condition.layout.getRegisterCoordinates()) {
    Reg exists = isInBounds(condition.layout, coordinate);
    isViolated = createOr(isViolated, createAnd(exists, CreateNot(condition[coordinate])));
  }
  emitAssertionFailure(createAnd(isViolated, isOwner(condition.layout)), op.getMessage(),
                       op.getLoc());
}

void Emitter::emitAssertionFailure(Reg condition, StringRef message, Location loc) {
  auto line = loc->findInstanceOf<FileLineColLoc>();
  emitIf(condition, [&] {
    callExternal("__assertfail", getVoidTy(),
                 {createString(*this, message),
                  createString(*this, line ? line.getFilename().getValue() : ""),
                  getInt32(line ? line.getLine() : 0), createString(*this, plan.entry),
                  getInt64(1)});
    return Regs();
  });
}
