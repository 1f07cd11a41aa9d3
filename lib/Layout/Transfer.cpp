#include "tegula/Layout/Transfer.h"

#include "tegula/CostModel/Thresholds.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <bit>

using namespace tegula;
using llvm::ArrayRef;

constexpr unsigned bankBytes = 4, rowBytes = 128;

/// The coordinate bits that index the elements of an aligned vector of up to 16 bytes.
static Bits getContiguousBits(const LinearMap &offsets, unsigned elementBytes) {
  Bits bits;
  for (uint32_t offset = elementBytes; offset < vectorBytes; offset *= 2) {
    auto touches = [&](uint32_t basis) { return basis & offset; };
    const auto *found = llvm::find(offsets.bases, offset);
    if (found == offsets.bases.end() || llvm::count_if(offsets.bases, touches) != 1)
      break;
    bits.push_back(1u << (found - offsets.bases.begin()));
  }
  return bits;
}

static unsigned getBytesPerAddress(const SharedAccess &access, unsigned elementBytes) {
  return access.kind == SharedAccess::Vector ? elementBytes << access.elements.bases.size()
                                             : vectorBytes;
}

/// The coordinates that vary among the lanes which the banks serve together.
static Bits getPhaseBits(const SharedAccess &access, unsigned elementBytes) {
  unsigned lanes = rowBytes / std::max(getBytesPerAddress(access, elementBytes), bankBytes);
  return Bits(ArrayRef(access.addresses.bases).take_front(std::countr_zero(lanes)));
}

static void computeCost(SharedAccess &access, const Layout &layout, const LinearMap &offsets,
                        unsigned elementBytes) {
  LinearMap words = LinearMap{getPhaseBits(access, elementBytes)}.then(offsets), banks = words;
  for (auto [word, bank] : llvm::zip(words.bases, banks.bases)) {
    word /= bankBytes;
    bank = word % (rowBytes / bankBytes);
  }
  access.conflicts = 1u << (words.getRank() - banks.getRank());
  unsigned perInstruction = 1u << access.elements.bases.size();
  unsigned phases = std::max(perInstruction * elementBytes / bankBytes, 1u);
  access.cost = layout.getNumRegisters() / perInstruction * (1 + phases * access.conflicts);
}

/// ldmatrix moves up to four 8x16-byte matrices (PTX ISA, "Warp-level matrix load instruction").
/// Plain, lanes 0-1 select the word in a row and lanes 2-4 the row. Transposed, lanes 2-4 select a
/// 16-bit unit in a row, and a word holds that unit of two rows.
static std::optional<SharedAccess> matchMatrix(const Layout &layout, ArrayRef<uint32_t> row,
                                               unsigned elementBytes, uint32_t registers,
                                               bool transposed) {
  ArrayRef<uint32_t> lanes = layout.getLaneBases();
  if (lanes.size() < laneBits || llvm::is_contained(lanes, 0u) ||
      elementBytes << row.size() != vectorBytes || elementBytes > (transposed ? 2 : 4))
    return std::nullopt;
  ArrayRef<uint32_t> columnLanes = transposed ? lanes.drop_front(2) : lanes.take_front(2);
  Bits elements(row.drop_back(columnLanes.size()));
  uint32_t unit = LinearMap{elements}.getSupport();
  if (row.take_back(columnLanes.size()) != columnLanes || (unit & ~registers))
    return std::nullopt;
  registers &= ~unit;

  Bits addresses(lanes.drop_front(2));
  // Follow the order of a tensor core's operands, which must lie in consecutive registers: a word
  // has the elements just below lane 0's bit, and then come rows, and then columns.
  auto takeBit = [&](uint32_t preferred) {
    uint32_t candidates = preferred & registers ? preferred & registers : registers,
             bit = candidates & -candidates;
    registers &= ~bit;
    if (bit)
      elements.push_back(bit);
    return bit;
  };
  if (transposed) {
    addresses = {takeBit(lanes[0] >> 1), lanes[0], lanes[1]};
    if (!addresses[0])
      return std::nullopt;
  }
  uint32_t columns = layout.shape.getMask(layout.shape.getRank() - 1),
           inWord = elementBytes == 1 ? lanes[0] >> 2 : 0;
  addresses.push_back(takeBit(inWord & registers ? inWord : ~columns));
  addresses.push_back(takeBit(columns));
  llvm::append_range(addresses, layout.getWarpBases());
  return SharedAccess{
      transposed ? SharedAccess::TransposedMatrix : SharedAccess::Matrix, {elements}, {addresses}};
}

SharedAccess tegula::planSharedAccess(const Layout &layout, const LinearMap &offsets,
                                      unsigned elementBytes, bool allowMatrix,
                                      uint32_t excludedBits) {
  Bits row = getContiguousBits(offsets, elementBytes);
  uint32_t registers = layout.getRegisterMask() & ~excludedBits;
  auto vector = Bits(ArrayRef(row).take_while([&](uint32_t bit) { return bit & registers; }));
  SharedAccess best{SharedAccess::Vector, {vector}, layout.threads};
  computeCost(best, layout, offsets, elementBytes);
  if (!allowMatrix)
    return best;
  for (bool transposed : {false, true})
    if (auto matrix = matchMatrix(layout, row, elementBytes, registers, transposed)) {
      computeCost(*matrix, layout, offsets, elementBytes);
      if (matrix->cost < best.cost)
        best = *matrix;
    }
  return best;
}

namespace {
/// Finds scratch offsets without bank conflicts for both sides of a conversion.
struct SwizzleSearch {
  const Layout &from, &to;
  unsigned elementBytes;
  bool hasStoreMatrix;

  LinearMap getDenseOffsets(const Bits &order) const {
    LinearMap offsets = LinearMap{order}.invert(from.shape.getBitCount());
    for (uint32_t &offset : offsets.bases)
      offset *= elementBytes;
    return offsets;
  }

  /// `vectorBits` is contiguous. The bits that vary within one of the reader's phases come next,
  /// and so select banks. Each bit that varies for the writer alone is XORed onto one that varies
  /// for the reader alone, so that both cover the banks.
  LinearMap getSwizzledOffsets(const Bits &vectorBits, uint32_t storedBits) const {
    uint32_t remainingBits = storedBits & ~LinearMap{vectorBits}.getSupport();
    Bits order = vectorBits;
    order.append(splitBits(remainingBits));
    unsigned bankBits = std::countr_zero(rowBytes / elementBytes) - vectorBits.size();
    auto getPhaseMask = [&](const Layout &layout, bool matrix) {
      Bits bits = getPhaseBits(
          planSharedAccess(layout, getDenseOffsets(order), elementBytes, matrix), elementBytes);
      llvm::erase_if(bits, [&](uint32_t bit) { return !(bit & remainingBits); });
      bits.truncate(std::min<size_t>(bits.size(), bankBits));
      return LinearMap{bits}.getSupport();
    };
    uint32_t writer = getPhaseMask(from, hasStoreMatrix), reader = getPhaseMask(to, true);

    order = vectorBits;
    order.append(splitBits(reader));
    order.append(splitBits(writer & ~reader));
    order.append(splitBits(remainingBits & ~reader & ~writer));
    LinearMap offsets = getDenseOffsets(order);
    Bits readerOnlyBits = splitBits(reader & ~writer);
    for (uint32_t bit : splitBits(writer & ~reader))
      if (offsets(bit) >= rowBytes && !readerOnlyBits.empty())
        offsets.bases[std::countr_zero(bit)] ^= offsets(readerOnlyBits.pop_back_val());
    return offsets;
  }

  /// The candidate vectors: registers that the sides share or that one has, and the start of each
  /// axis.
  llvm::SmallVector<Bits> listVectorCandidates(uint32_t storedBits) const {
    llvm::SmallVector<uint32_t> masks = {from.getRegisterMask() & to.getRegisterMask(),
                                         to.getRegisterMask(), from.getRegisterMask()};
    for (unsigned axis : llvm::seq(from.shape.getRank()))
      masks.push_back(from.shape.getMask(axis));
    size_t maxVectorBits = std::countr_zero(vectorBytes / elementBytes);
    return llvm::map_to_vector(masks, [&](uint32_t mask) {
      return Bits(ArrayRef<uint32_t>(splitBits(mask & storedBits)).take_front(maxVectorBits));
    });
  }
};
} // namespace

static Conversion planThroughShared(const Layout &from, const Layout &to, unsigned elementBytes,
                                    bool hasStoreMatrix) {
  bool isWarpLocal = from.getWarpBases() == to.getWarpBases();
  uint32_t storedBits = from.shape.getMask();
  if (isWarpLocal)
    storedBits &= ~LinearMap{Bits(from.getWarpBases())}.getSupport();

  Conversion best{Conversion::Shared, ~0u};
  Bits common = splitBits(from.getRegisterMask() & to.getRegisterMask());
  auto getBytes = [&] { return elementBytes << std::popcount(storedBits); };
  while (getBytes() >
             (isWarpLocal ? threshold::maxWarpConversionBytes : threshold::maxConversionBytes) &&
         !common.empty()) {
    best.roundBits |= common.back();
    storedBits &= ~common.pop_back_val();
  }
  best.warpBytes = isWarpLocal ? getBytes() : 0;
  best.scratchBytes = isWarpLocal ? getBytes() << from.getWarpBases().size() : getBytes();

  SwizzleSearch search{from, to, elementBytes, hasStoreMatrix};
  for (const Bits &vectorBits : search.listVectorCandidates(storedBits)) {
    LinearMap offsets = search.getSwizzledOffsets(vectorBits, storedBits);
    unsigned cost =
        planSharedAccess(from, offsets, elementBytes, hasStoreMatrix, best.roundBits).cost +
        planSharedAccess(to, offsets, elementBytes, true, best.roundBits).cost;
    if (cost < best.cost) {
      best.cost = cost;
      best.offsets = offsets;
    }
  }
  best.cost += (isWarpLocal ? threshold::warpBarrierCost : threshold::barrierCost)
               << std::popcount(best.roundBits);
  return best;
}

Conversion tegula::planConversion(const Layout &from, const Layout &to, unsigned elementBytes,
                                  bool hasStoreMatrix) {
  if (from == to)
    return {};
  // A thread bit moves data unless the source is replicated along it or selects the same bit.
  uint32_t movingBits = 0;
  for (const auto &[bit, source, target] : llvm::enumerate(from.threads.bases, to.threads.bases))
    movingBits |= static_cast<uint32_t>(source && source != target) << bit;
  if (movingBits >= warpSize)
    return planThroughShared(from, to, elementBytes, hasStoreMatrix);

  Conversion direct{movingBits ? Conversion::Shuffle : Conversion::Select};
  for (uint32_t bit : splitBits(from.getRegisterMask() & to.getRegisterMask()))
    if (elementBytes << std::popcount(direct.packedBits) < bankBytes)
      direct.packedBits |= bit;
  // Each word of the result is chosen from every register that some thread might need there.
  unsigned choices = 1u << std::popcount(from.getRegisterMask() & to.threads.getSupport());
  unsigned words =
      (to.getNumRegisters() >> std::popcount(direct.packedBits)) * ((elementBytes + 3) / 4);
  direct.cost = words * choices * (movingBits ? threshold::shuffleCost : threshold::selectCost);
  if (!movingBits)
    return direct;
  Conversion throughShared = planThroughShared(from, to, elementBytes, hasStoreMatrix);
  return throughShared.cost < direct.cost ? throughShared : direct;
}
