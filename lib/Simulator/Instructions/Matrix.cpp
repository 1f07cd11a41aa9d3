// The tensor cores: `ldmatrix`, `stmatrix`, `mma` and `wgmma`.
//
// All their fragments are made of one 8-row block, in which lane 4g + t has row g. Of an operand it
// holds the t-th register's worth of columns, and of an accumulator columns 2t and 2t + 1:
//
//     row 0:  lane 0  | lane 1  | lane 2  | lane 3          blocks of A and of    0  2  ...
//     ...                                                   the accumulator:      1  3  ...
//     row 7:  lane 28 | lane 29 | lane 30 | lane 31
//
// B's blocks are those of its transpose. (PTX ISA, "Matrix Fragments for mma.m16n8k16".) Products
// are summed in double and rounded once per instruction, which is more exact than the hardware.
#include "../Decoder.h"
#include "../TensorMap.h"

using namespace tegula;
using namespace tegula::sim;

//===----------------------------------------------------------------------===//
// ldmatrix, stmatrix and movmatrix
//===----------------------------------------------------------------------===//

static Action decodeMatrixMove(Decoder &decoder, bool isStore) {
  decoder.requireCapability(isStore ? 90 : 75);
  decoder.expectAligned();
  decoder.expect("m8n8");
  decoder.expect("b16");
  bool transposes = decoder.accept("trans");
  StringRef number = decoder.acceptOneOf({"x1", "x2", "x4"});
  if (number.empty())
    failInvalid("expected .x1, .x2 or .x4");
  unsigned count = number[1] - '0';
  Rows registers = isStore ? Rows() : decoder.takeDestinations(count);
  Address address = decoder.takeAddress(decoder.takeSpace());
  if (isStore)
    registers = decoder.takeSources(b32, count);

  return [=](Warp &warp, Mask) {
    // Lane 8m + r gives the address of row r of matrix m.
    std::array<Location, warpSize> locations;
    std::array<std::array<uint16_t, 8>, warpSize> rows;
    auto element = [&](unsigned matrix, unsigned lane, unsigned half) -> uint16_t & {
      unsigned row = lane / 4, column = lane % 4 * 2 + half;
      return transposes ? rows[matrix * 8 + column][row] : rows[matrix * 8 + row][column];
    };
    for (unsigned matrix = 0; isStore && matrix < count; ++matrix)
      for (unsigned lane = 0; lane < warpSize; ++lane)
        for (unsigned half = 0; half < 2; ++half)
          element(matrix, lane, half) = warp[registers[matrix]][lane] >> half * 16;

    warp.synchronizeLanes();
    Mask addressLanes = allLanes >> (warpSize - count * 8);
    for (unsigned lane : getLanes(addressLanes)) {
      const Location &location = locations[lane] = address.locate(warp, lane, 16, 16);
      if (location.space != Space::Shared)
        failInvalid("the address is not in shared memory");
      bool unchanged = isStore && std::memcmp(location.data, &rows[lane], 16) == 0;
      warp.check(warp.createAccess(isStore ? Access::Write : Access::Read, lane), location, 16,
                 unchanged);
      if (isStore)
        std::memcpy(location.data, &rows[lane], 16);
      else
        std::memcpy(&rows[lane], location.data, 16);
    }
    warp.synchronizeLanes();
    warp.machine.countRequest(locations, addressLanes, 16);

    for (unsigned matrix = 0; !isStore && matrix < count; ++matrix)
      for (unsigned lane = 0; lane < warpSize; ++lane)
        warp[registers[matrix]][lane] =
            element(matrix, lane, 0) | uint64_t(element(matrix, lane, 1)) << 16;
  };
}

static Action decodeTranspose(Decoder &decoder) {
  decoder.expectAligned();
  for (const char *modifier : {"m8n8", "trans", "b16"})
    decoder.expect(modifier);
  Row result = decoder.takeDestination(), source = decoder.takeSource();
  return [=](Warp &warp, Mask) {
    Lanes before = warp[source];
    auto element = [&](unsigned row, unsigned column) {
      return uint64_t(uint16_t(before[row * 4 + column / 2] >> column % 2 * 16));
    };
    for (unsigned lane = 0; lane < warpSize; ++lane)
      warp[result][lane] = element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4)
                                                                 << 16;
  };
}

//===----------------------------------------------------------------------===//
// Fragments
//===----------------------------------------------------------------------===//

namespace {
/// One warp's part of a matmul: A is m x k and B is k x n.
struct Shape {
  unsigned m = 0, n = 0, k = 0;
};

/// A view of a matrix of doubles.
struct MatrixView {
  double *data;
  size_t rowStride, columnStride;

  double &operator()(size_t row, size_t column) const {
    return data[row * rowStride + column * columnStride];
  }
};

/// The operands and the sum of one instruction, each row-major.
struct Matmul {
  explicit Matmul(Shape shape) : shape(shape) {}

  MatrixView getLhs() { return {a.data(), shape.k, 1}; }
  MatrixView getTransposedRhs() { return {b.data(), 1, shape.n}; }
  MatrixView getAccumulator() { return {c.data(), shape.n, 1}; }

  void multiply(double sign) {
    for (size_t row = 0; row < shape.m; ++row) {
      for (size_t step = 0; step < shape.k; ++step) {
        double factor = sign * a[row * shape.k + step];
        for (size_t column = 0; column < shape.n; ++column)
          c[row * shape.n + column] += factor * b[step * shape.n + column];
      }
    }
  }

  Shape shape;
  std::array<double, size_t(16) * 32> a;
  std::array<double, size_t(32) * 256> b;
  std::array<double, size_t(16) * 256> c;
};

/// Registers that hold a matrix of `rows` rows.
struct Fragment {
  Rows registers;
  Type type;
  unsigned rows = 0;
  unsigned contiguity = 0; ///< The number of adjacent elements of a row that one lane has.

  static unsigned getElementsPerRegister(Type type) { return std::max(32 / type.bits, 1); }
  static unsigned getRegisterCount(Type type, unsigned rows, unsigned columns) {
    return rows * columns / warpSize / getElementsPerRegister(type);
  }

  /// Calls `visit(row of registers, shift, row, column)` for each element of lane 0.
  template <typename Visit>
  void forEach(Visit visit) const {
    unsigned packed = getElementsPerRegister(type), blocksPerColumn = rows / 8;
    for (unsigned i = 0; i < registers.size() * packed; ++i) {
      unsigned block = i / contiguity;
      visit(registers[i / packed], i % packed * type.bits, block % blocksPerColumn * 8,
            block / blocksPerColumn * 4 * contiguity + i % contiguity);
    }
  }

  void read(const Warp &warp, MatrixView matrix) const {
    forEach([&](Row from, unsigned shift, unsigned row, unsigned column) {
      for (unsigned lane = 0; lane < warpSize; ++lane)
        matrix(row + lane / 4, column + lane % 4 * contiguity) =
            type.decode(warp[from][lane] >> shift);
    });
  }

  void write(Warp &warp, MatrixView matrix, bool saturates) const {
    forEach([&](Row to, unsigned shift, unsigned row, unsigned column) {
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        double value = matrix(row + lane / 4, column + lane % 4 * contiguity);
        if (saturates)
          value = std::clamp<double>(value, INT32_MIN, INT32_MAX);
        uint64_t bits = type.isFloat() ? type.encode(value) : uint64_t(int64_t(value));
        warp[to][lane] = shift ? warp[to][lane] | bits << shift : bits;
      }
    });
  }
};
} // namespace

static Shape decodeShape(Decoder &decoder) {
  Shape shape;
  StringRef text = decoder.acceptNumbered("m");
  if (text.consumeInteger(10, shape.m) || !text.consume_front("n") ||
      text.consumeInteger(10, shape.n) || !text.consume_front("k") ||
      text.getAsInteger(10, shape.k))
    failInvalid("expected a shape");
  return shape;
}

static void checkTypes(Type sum, Type lhs, Type rhs) {
  bool isValid = lhs.bits == rhs.bits && lhs.isFloat() == rhs.isFloat() &&
                 (lhs.bits == 8 || lhs == rhs) && sum.count * lhs.count * rhs.count == 1;
  if (!lhs.isFloat())
    isValid &= lhs.bits == 8 && sum == s32;
  else if (lhs == f64)
    isValid &= sum == f64;
  else
    isValid &= lhs != f32 && (sum == f32 || (sum.exponentBits == 5 && sum.bits == 16));
  if (!isValid)
    failInvalid("the tensor cores do not multiply these types");
}

static Fragment decodeOperand(Decoder &decoder, Type type, unsigned rows, unsigned kSize) {
  return {decoder.takeSources(type, Fragment::getRegisterCount(type, rows, kSize)), type, rows,
          Fragment::getElementsPerRegister(type)};
}

static Action decodeMma(Decoder &decoder) {
  decoder.expectAligned();
  decoder.expect("row");
  decoder.expect("col");
  Shape shape = decodeShape(decoder);
  Type resultType = decoder.takeType(), lhsType = decoder.takeType(), rhsType = decoder.takeType();
  Type addendType = decoder.takeType();
  checkTypes(resultType, lhsType, rhsType);
  checkTypes(addendType, lhsType, rhsType);
  bool saturates = !lhsType.isFloat() && decoder.accept("satfinite");
  unsigned block = 4 * Fragment::getElementsPerRegister(lhsType);
  bool isKnown = shape.m == 16
                     ? shape.k == block || shape.k == 2 * block || (lhsType == f64 && shape.k == 16)
                     : shape.m == 8 && shape.k == block && (lhsType == f64 || !lhsType.isFloat());
  if (shape.n != 8 || !isKnown)
    failInvalid("no such shape for these types");
  if (lhsType == f64)
    decoder.accept("rn");
  if (lhsType.isFloat() && lhsType.bits == 8)
    decoder.requireCapability(89);
  if (lhsType == f64 && shape.m == 16)
    decoder.requireCapability(90);

  Fragment result = {decoder.takeDestinations(Fragment::getRegisterCount(resultType, shape.m, 8)),
                     resultType, shape.m, 2};
  Fragment lhs = decodeOperand(decoder, lhsType, shape.m, shape.k);
  Fragment rhs = decodeOperand(decoder, rhsType, 8, shape.k);
  Fragment addend = decodeOperand(decoder, addendType, shape.m, 8);
  addend.contiguity = 2;
  return [=](Warp &warp, Mask) {
    Matmul matmul(shape);
    lhs.read(warp, matmul.getLhs());
    rhs.read(warp, matmul.getTransposedRhs());
    addend.read(warp, matmul.getAccumulator());
    matmul.multiply(1);
    result.write(warp, matmul.getAccumulator(), saturates);
  };
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

namespace {
/// An operand in shared memory. (PTX ISA, "Shared Memory Matrix Layout".)
struct SharedOperand {
  Row descriptor = 0;
  Type type;
  bool isTransposed = false; ///< M or N is contiguous, not K.

  /// Reads `count` rows of M or N from `first` on, by all of K.
  void read(Warp &warp, MatrixView matrix, unsigned first, unsigned count) const;
};
} // namespace

void SharedOperand::read(Warp &warp, MatrixView matrix, unsigned first, unsigned count) const {
  uint64_t bits = warp.getUniform(descriptor, allLanes, b64.getMask());
  auto field = [&](unsigned shift) { return (bits >> shift & 0x3fff) * 16; };
  uint64_t start = field(0), leading = field(16), stride = field(32);
  unsigned width = bits >> 62 ? 256 >> (bits >> 62) : 16;
  if (bits >> 49 & 7)
    failInvalid("the simulator does not know descriptors with a base offset");
  if (isTransposed && width == 16)
    std::swap(leading, stride);

  // Eight lines of `width` bytes make an atom. Atoms are `stride` apart across the lines and
  // `leading` apart along them.
  unsigned size = type.getBytes(), perChunk = 16 / size, kSize = 32 / size;
  unsigned lines = isTransposed ? kSize : count, length = isTransposed ? count : kSize;
  MatrixView view =
      isTransposed ? MatrixView{matrix.data, matrix.columnStride, matrix.rowStride} : matrix;
  Access access = warp.createAccess(Access::AsyncRead, 0, warp.wgmmas);
  for (unsigned line = 0; line < lines; ++line) {
    for (unsigned index = 0; index < length; index += perChunk) {
      uint64_t across = line + (isTransposed ? 0 : first);
      uint64_t along = uint64_t(index + (isTransposed ? first : 0)) * size;
      uint64_t address = start + across / 8 * stride + across % 8 * width +
                         along / width * leading + along % width;
      Location chunk = warp.locate(Space::Shared, swizzle(address, width), 16, 16, 0);
      warp.check(access, chunk, 16);
      std::array<uint64_t, 2> words;
      std::memcpy(&words, chunk.data, 16);
      for (unsigned i = 0; i < perChunk; ++i)
        view(line, index + i) = type.decode(words[i * size / 8] >> i * size % 8 * 8);
    }
  }
}

/// Marks the registers of the WGMMA that is about to be issued as pending in the scoreboard.
static void markPending(Warp &warp, ArrayRef<Row> accumulator, ArrayRef<Row> operand) {
  if (!warp.hasWgmmaFence)
    fail(SimulationError::Race, "no wgmma.fence precedes the warp's first WGMMA");
  warp.scoreboard.resize(warp.registers.size());
  for (Row row : operand) {
    if (warp.scoreboard[row].accumulator > warp.wgmmas.awaited)
      fail(SimulationError::Race, "a register is read while a WGMMA accumulates in it");
    warp.scoreboard[row].operand = warp.wgmmas.issued + 1;
  }
  for (Row row : accumulator)
    warp.scoreboard[row].accumulator = warp.wgmmas.issued + 1;
}

static bool decodeNegation(Decoder &decoder) {
  auto scale = int64_t(decoder.takeImmediate());
  if (scale != 1 && scale != -1)
    failInvalid("a scale is 1 or -1");
  return scale < 0;
}

/// Each warp computes its 16 rows at once. The scoreboard detects a use of its registers before a
/// wait, and the race checker a write to its operands.
static Action decodeWgmmaAsync(Decoder &decoder) {
  Shape shape = decodeShape(decoder);
  Type accumulatorType = decoder.takeType(), lhsType = decoder.takeType(),
       rhsType = decoder.takeType();
  checkTypes(accumulatorType, lhsType, rhsType);
  bool saturates = !lhsType.isFloat() && decoder.accept("satfinite");
  unsigned step = lhsType.isFloat() || shape.n <= 32 ? 8 : 16;
  if (shape.m != 64 || !shape.n || shape.n > 256 || shape.n % step || lhsType == f64 ||
      shape.k != 32 / lhsType.getBytes())
    failInvalid("no such shape for these types");
  shape.m = 16;

  Fragment sum = {
      decoder.takeDestinations(Fragment::getRegisterCount(accumulatorType, 16, shape.n)),
      accumulatorType, 16, 2};
  bool inRegisters = decoder.isNext(Operand::List);
  Fragment lhs = inRegisters ? decodeOperand(decoder, lhsType, 16, shape.k) : Fragment();
  SharedOperand sharedLhs = {inRegisters ? 0 : decoder.takeSource(), lhsType};
  SharedOperand rhs = {decoder.takeSource(), rhsType};
  Predicate accumulates = decoder.takePredicate();
  bool negates = false;
  for (unsigned i = 0; i < 2 && lhsType.isFloat(); ++i)
    negates ^= decodeNegation(decoder);
  if (lhsType.bits == 16) {
    sharedLhs.isTransposed = !inRegisters && decoder.takeImmediate();
    rhs.isTransposed = decoder.takeImmediate();
  }
  decoder.instruction.reads.clear();
  decoder.instruction.writes.clear();

  return [=](Warp &warp, Mask) {
    markPending(warp, sum.registers, lhs.registers);
    warp.synchronizeLanes();
    Matmul matmul(shape);
    if (inRegisters)
      lhs.read(warp, matmul.getLhs());
    else
      sharedLhs.read(warp, matmul.getLhs(), warp.index % 4 * 16, 16);
    rhs.read(warp, matmul.getTransposedRhs(), 0, shape.n);
    if (warp.getUniform(accumulates.row, allLanes, 1) != accumulates.negated)
      sum.read(warp, matmul.getAccumulator());
    else
      std::fill_n(matmul.c.begin(), shape.m * shape.n, 0);
    matmul.multiply(negates ? -1 : 1);
    sum.write(warp, matmul.getAccumulator(), saturates);
    warp.wgmmas.issue(nullptr);
  };
}

/// A WGMMA is one operation of four warps, so it cannot complete before all have issued it.
static void waitForWgmmas(Warp &warp, uint64_t newest) {
  Time time = warp.wgmmas.getWaitTarget(allLanes, newest);
  unsigned first = warp.index / 4 * 4;
  if (first + 4 > warp.block.warps.size())
    failInvalid("the warp is not part of a whole warpgroup");
  for (unsigned index = first; index < first + 4; ++index)
    if (warp.block.warps[index].wgmmas.issued < time)
      return warp.stall("the rest of its warpgroup");
  warp.await(warp.wgmmas, time);
}

static Action decodeWgmma(Decoder &decoder) {
  decoder.requireCapability(90);
  decoder.expectAligned();
  if (decoder.accept("fence"))
    return [](Warp &warp, Mask) { warp.hasWgmmaFence = true; };
  if (decoder.accept("commit_group"))
    return [](Warp &warp, Mask lanes) { warp.wgmmas.commit(lanes); };
  if (decoder.accept("wait_group"))
    return [newest = decoder.takeImmediate()](Warp &warp, Mask) { waitForWgmmas(warp, newest); };
  decoder.expect("mma_async");
  return decodeWgmmaAsync(decoder);
}

Action tegula::sim::decodeMatrix(Decoder &decoder) {
  if (decoder.isOneOf({"ldmatrix", "stmatrix"}))
    return decodeMatrixMove(decoder, decoder.getMnemonic() == "stmatrix");
  if (decoder.getMnemonic() == "movmatrix")
    return decodeTranspose(decoder);
  if (decoder.getMnemonic() == "mma")
    return decodeMma(decoder);
  return decoder.getMnemonic() == "wgmma" ? decodeWgmma(decoder) : nullptr;
}
