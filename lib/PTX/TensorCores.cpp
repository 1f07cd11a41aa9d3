// mma.sync and WGMMA.
#include "Assembly.h"

using namespace llvm;
using namespace tegula::ptx;

static StringRef getAccumulatorType(StringRef operandType) {
  return operandType == "s8" ? "s32" : "f32";
}

Regs Builder::createMmaSync(StringRef leftType, StringRef rightType, unsigned kSize,
                            ArrayRef<Reg> left, ArrayRef<Reg> right, ArrayRef<Reg> acc) {
  Assembly code(*this);
  std::string d =
      Assembly::vector(code.inOut(Regs(acc.size(), PoisonValue::get(acc[0]->getType()))));
  std::string a = Assembly::vector(code.in(left)), b = Assembly::vector(code.in(right));
  return code.emit(formatv("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1} {4}, {5}, {6}, {7};",
                           kSize, getAccumulatorType(leftType), leftType, rightType, d, a, b,
                           Assembly::vector(code.in(acc))));
}

// A descriptor's low word has the address and the distance between swizzle atoms, and its high word
// the distance between groups of eight rows and the swizzle. Distances are in units of 16 bytes
// (PTX ISA, "Matrix Descriptor Format").
static Reg getLowWord(Builder &builder, const MatrixDescriptor &matrix) {
  unsigned leading = matrix.isTransposed ? matrix.atomBytes / 16 : 1;
  // In a cluster, the high bits of a shared address are the CTA's rank.
  Reg start = builder.CreateAnd(builder.CreateLShr(matrix.address, 4), 0x3fff);
  return builder.CreateOr(start, (leading & 0x3fff) << 16);
}

static std::string formatDescriptor(StringRef name, StringRef low, const MatrixDescriptor &matrix,
                                    unsigned offset) {
  unsigned mode = matrix.swizzleBytes == 128 ? 1 : matrix.swizzleBytes == 64 ? 2 : 3;
  return formatv("\tadd.u32 {0}_low, {1}, {2};\n\tmov.b64 {0}, {{{0}_low, {3}};\n", name, low,
                 offset / 16, 8 * matrix.swizzleBytes / 16 | mode << 30);
}

// One inline assembly statement contains the fence, the MMAs and the commit, so that LLVM moves
// nothing among them.
Regs Builder::createWgmma(const Wgmma &mma) {
  Assembly code(*this);
  SmallVector<std::string> accumulators = code.inOut(mma.accumulators);
  std::string left = mma.left.address ? code.in(getLowWord(*this, mma.left)) : "";
  std::string right = code.in(getLowWord(*this, mma.right));

  std::string options = mma.leftType == "s8" ? "" : ", 1, 1";
  if (mma.kSize == 16 && mma.left.address)
    options += mma.left.isTransposed ? ", 1" : ", 0";
  if (mma.kSize == 16)
    options += mma.right.isTransposed ? ", 1" : ", 0";

  std::string text = "wgmma.fence.sync.aligned;\n";
  for (const Wgmma::Step &step : mma.steps) {
    // ptxas 13.3 to 13.5 delete WGMMAs whose descriptors are built in reused registers.
    text += "\t{\n\t.reg .b32 left_low, right_low;\n\t.reg .b64 left, right;\n";
    if (mma.left.address)
      text += formatDescriptor("left", left, mma.left, step.leftOffset);
    text += formatDescriptor("right", right, mma.right, step.rightOffset);
    text += formatv(
        "\twgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{4} {5}, {6}, right, {7}{8};\n\t}\n",
        mma.columns, mma.kSize, getAccumulatorType(mma.leftType), mma.leftType, mma.rightType,
        Assembly::vector(ArrayRef(accumulators).slice(step.accumulator, mma.columns / 2)),
        mma.left.address ? "left" : Assembly::vector(code.in(step.left)), step.accumulates ? 1 : 0,
        options);
  }
  return code.emit(text + "\twgmma.commit_group.sync.aligned;");
}

Regs Builder::createWgmmaWait(unsigned pending, ArrayRef<Reg> results, ArrayRef<Reg> liveOperands) {
  Assembly code(*this);
  code.inOut(results);
  code.in(liveOperands);
  return code.emit(formatv("wgmma.wait_group.sync.aligned {0};", pending));
}
