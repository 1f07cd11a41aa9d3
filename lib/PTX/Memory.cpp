// Loads, stores, atomics and asynchronous copies.
#include "Assembly.h"

using namespace llvm;
using namespace tegula::ptx;

/// PTX has no 8-bit registers to hand to inline assembly.
static Regs widenBytes(Builder &builder, ArrayRef<Reg> words) {
  return map_to_vector<4>(words, [&](Reg word) {
    if (!word->getType()->isIntegerTy(8))
      return word;
    return isa<PoisonValue>(word) ? PoisonValue::get(builder.getInt16Ty())
                                  : builder.CreateZExt(word, builder.getInt16Ty());
  });
}

static std::string getVectorSuffix(ArrayRef<Reg> words) {
  return (words.size() > 1 ? formatv(".v{0}", words.size()).str() : "") +
         formatv(".b{0} ", words[0]->getType()->getIntegerBitWidth()).str();
}

static std::string formatOperand(ArrayRef<std::string> operands) {
  return operands.size() > 1 ? Assembly::vector(operands) : operands[0];
}

Regs Builder::load(StringRef qualifiers, Address address, ArrayRef<Reg> fill, Reg predicate) {
  Regs first = widenBytes(*this, fill);
  if (!predicate || predicate == getTrue())
    for (Reg &word : first)
      word = PoisonValue::get(word->getType());
  Assembly code(*this);
  std::string results = formatOperand(code.inOut(first)), guard = code.guard(predicate);
  Regs words = code.emit(guard + "ld" + qualifiers + getVectorSuffix(fill) + results + ", " +
                         code.in(address) + ";");
  words[0] = CreateTrunc(words[0], fill[0]->getType());
  return words;
}

void Builder::store(StringRef qualifiers, Address address, ArrayRef<Reg> words, Reg predicate) {
  Assembly code(*this);
  std::string guard = code.guard(predicate), location = code.in(address);
  code.emit(guard + "st" + qualifiers + getVectorSuffix(words) + location + ", " +
            formatOperand(code.in(widenBytes(*this, words))) + ";");
}

static std::string getMatrixSuffix(size_t count, bool transposed) {
  return formatv(".sync.aligned.m8n8.x{0}{1}.shared.b16 ", count, transposed ? ".trans" : "");
}

Regs Builder::loadMatrices(Address address, unsigned count, bool transposed) {
  Assembly code(*this);
  std::string results = Assembly::vector(code.inOut(Regs(count, PoisonValue::get(getInt32Ty()))));
  return code.emit("ldmatrix" + getMatrixSuffix(count, transposed) + results + ", " +
                   code.in(address) + ";");
}

void Builder::storeMatrices(Address address, ArrayRef<Reg> words, bool transposed, Reg predicate) {
  Assembly code(*this);
  std::string guard = code.guard(predicate), location = code.in(address);
  code.emit(guard + "stmatrix" + getMatrixSuffix(words.size(), transposed) + location + ", " +
            Assembly::vector(code.in(words)) + ";");
}

Regs Builder::atomic(StringRef operation, Address address, Reg expected, ArrayRef<Reg> words,
                     Reg predicate) {
  Assembly code(*this);
  std::string results =
      formatOperand(code.inOut(Regs(words.size(), Constant::getNullValue(words[0]->getType()))));
  std::string guard = code.guard(predicate), operands = code.in(address);
  if (expected)
    operands += ", " + code.in(expected);
  operands += ", " + formatOperand(code.in(words));
  return code.emit(guard + "atom" + operation + " " + results + ", " + operands + ";");
}

// LLVM's expansion swaps the enclosing 32-bit word, which may reach outside the array.
Reg Builder::atomicAddBFloat16(StringRef scope, Address address, Reg bits, Reg predicate) {
  Assembly code(*this);
  std::string old = code.inOut(Regs{getInt16(0)})[0];
  std::string guard = code.guard(predicate), location = code.in(address), addend = code.in(bits);
  std::string body = formatv(R"(
	.reg .b16 one, expected, sum;
	.reg .pred changed;
	mov.b16 one, 0x3F80;
	{0}ld.relaxed.{1}.global.b16 {2}, {3};
	retry:
	mov.b16 expected, {2};
	fma.rn.bf16 sum, expected, one, {4};
	{0}atom.relaxed.{1}.global.cas.b16 {2}, {3}, expected, sum;
	setp.ne.b16 changed, {2}, expected;
	@changed bra retry;
	)",
                             guard, scope, old, location, addend);
  return code.emit("{" + body + "}")[0];
}

void Builder::reduce(StringRef operation, Address address, ArrayRef<Reg> words, Reg predicate) {
  Assembly code(*this);
  std::string guard = code.guard(predicate), location = code.in(address);
  code.emit(guard + "red" + operation + " " + location + ", " + formatOperand(code.in(words)) +
            ";");
}

void Builder::copyAsync(Address shared, Address global, unsigned bytes, Reg readBytes,
                        Reg predicate) {
  Assembly code(*this);
  std::string guard = code.guard(predicate), to = code.in(shared), from = code.in(global);
  bool isAllOrNone = readBytes->getType()->isIntegerTy(1);
  std::string size =
      readBytes == getTrue() ? "" : ", " + code.in(isAllOrNone ? CreateNot(readBytes) : readBytes);
  code.emit(formatv("{0}cp.async.{1}.shared.global {2}, {3}, {4}{5};", guard,
                    bytes == 16 ? "cg" : "ca", to, from, bytes, size));
}

void Builder::createAsyncCommit() { Assembly(*this).emit("cp.async.commit_group;"); }

void Builder::createAsyncWait(unsigned pending) {
  Assembly(*this).emit(formatv("cp.async.wait_group {0};", pending));
}

void Builder::arriveAfterCopies(Address barrier) {
  Assembly code(*this);
  code.emit("cp.async.mbarrier.arrive.noinc.shared::cta.b64 " + code.in(barrier) + ";");
}

void Builder::loadTensor(Address shared, Reg map, ArrayRef<Reg> coordinates, Address barrier,
                         uint16_t multicastMask) {
  Assembly code(*this);
  std::string to = code.in(shared), tensor = code.in(map),
              coordinateList = Assembly::vector(code.in(coordinates));
  std::string rest = code.in(barrier);
  if (multicastMask)
    rest += ", " + code.in(getInt16(multicastMask));
  code.emit(formatv("cp.async.bulk.tensor.{0}d.shared::cluster.global.mbarrier::complete_tx::bytes{"
                    "1} {2}, [{3}, {4}], {5};",
                    coordinates.size(), multicastMask ? ".multicast::cluster" : "", to, tensor,
                    coordinateList, rest));
}

void Builder::storeTensor(Address shared, Reg map, ArrayRef<Reg> coordinates) {
  Assembly code(*this);
  std::string tensor = code.in(map), coordinateList = Assembly::vector(code.in(coordinates));
  code.emit(formatv("cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_group [{1}, {2}], {3};",
                    coordinates.size(), tensor, coordinateList, code.in(shared)));
}

void Builder::createBulkCommit() { Assembly(*this).emit("cp.async.bulk.commit_group;"); }

void Builder::createBulkWait(unsigned pending, bool untilWritten) {
  Assembly(*this).emit(
      formatv("cp.async.bulk.wait_group{0} {1};", untilWritten ? "" : ".read", pending));
}

void Builder::prefetchTensorMap(Reg map) {
  Assembly code(*this);
  code.emit("prefetch.tensormap " + code.in(Address{map}) + ";");
}
