// Moves, comparisons and selections, address conversions, and the special registers.
#include "../Decoder.h"

#include "llvm/ADT/StringSwitch.h"

using namespace tegula::sim;

SpecialRegister tegula::sim::findSpecialRegister(StringRef name) {
  using W = const Warp &;
  using U = uint64_t;
  return llvm::StringSwitch<SpecialRegister>(name)
      .Case("%tid.x", [](W w, unsigned lane) -> U { return w.index * warpSize + lane; })
      .Case("%laneid", [](W, unsigned lane) -> U { return lane; })
      .Case("%warpid", [](W w, unsigned) -> U { return w.index; })
      .Case("%ntid.x", [](W w, unsigned) -> U { return w.machine.plan.threads; })
      .Cases({"%tid.y", "%tid.z", "%cluster_ctaid.y", "%cluster_ctaid.z"},
             [](W, unsigned) -> U { return 0; })
      .Cases({"%ntid.y", "%ntid.z", "%cluster_nctaid.y", "%cluster_nctaid.z"},
             [](W, unsigned) -> U { return 1; })
      .Case("%ctaid.x", [](W w, unsigned) -> U { return w.block.id[0]; })
      .Cases({"%ctaid.y", "%clusterid.y"}, [](W w, unsigned) -> U { return w.block.id[1]; })
      .Cases({"%ctaid.z", "%clusterid.z"}, [](W w, unsigned) -> U { return w.block.id[2]; })
      .Case("%nctaid.x", [](W w, unsigned) -> U { return w.machine.grid[0]; })
      .Cases({"%nctaid.y", "%nclusterid.y"}, [](W w, unsigned) -> U { return w.machine.grid[1]; })
      .Cases({"%nctaid.z", "%nclusterid.z"}, [](W w, unsigned) -> U { return w.machine.grid[2]; })
      .Case("%clusterid.x",
            [](W w, unsigned) -> U { return w.block.id[0] / w.machine.plan.clusterSize; })
      .Case("%nclusterid.x",
            [](W w, unsigned) -> U { return w.machine.grid[0] / w.machine.plan.clusterSize; })
      .Cases({"%cluster_ctarank", "%cluster_ctaid.x"},
             [](W w, unsigned) -> U { return w.block.rank; })
      .Cases({"%cluster_nctarank", "%cluster_nctaid.x"},
             [](W w, unsigned) -> U { return w.machine.plan.clusterSize; })
      .Case("%smid",
            [](W w, unsigned) -> U {
              return w.block.id[0] % std::max<int64_t>(w.machine.launch.processors, 1);
            })
      .Case("%nsmid", [](W w, unsigned) -> U { return w.machine.launch.processors; })
      .Case("%dynamic_smem_size", [](W w, unsigned) -> U { return w.machine.plan.sharedBytes; })
      .Case("%lanemask_eq", [](W, unsigned lane) { return U(1) << lane; })
      .Case("%lanemask_lt", [](W, unsigned lane) { return (U(1) << lane) - 1; })
      .Case("%lanemask_le", [](W, unsigned lane) { return (U(2) << lane) - 1; })
      .Case("%lanemask_ge", [](W, unsigned lane) { return -(U(1) << lane); })
      .Case("%lanemask_gt", [](W, unsigned lane) { return -(U(2) << lane); })
      .Case("WARP_SZ", [](W, unsigned) -> U { return warpSize; })
      .Default(nullptr);
}

/// A move may also pack a vector into one register, or unpack one.
static Action decodeMov(Decoder &decoder) {
  Type type = decoder.takeType();
  Rows results = decoder.takeDestinations();
  if (results.size() == 1 && decoder.acceptOperand({"%clock", "%clock64", "%globaltimer"}))
    return [=](Warp &warp, Mask lanes) {
      for (unsigned lane : getLanes(lanes))
        warp[results[0]][lane] = warp.machine.counters.instructions;
    };
  Rows sources = decoder.takeSources(type, results.size() > 1 ? 1 : 0);
  size_t parts = std::max(results.size(), sources.size());
  decoder.instruction.isCopy = !decoder.instruction.reads.empty();
  if (parts == 1)
    return createLanewise(std::identity(), results[0], sources[0]);
  if ((parts != 2 && parts != 4) || type.getBytes() < parts)
    failInvalid("cannot split the type into " + Twine(parts) + " parts");
  Type part = {Type::Bits, uint8_t(type.getBytes() * 8 / parts)};
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : getLanes(lanes)) {
      uint64_t whole = warp[sources[0]][lane];
      for (size_t i = 1; i < sources.size(); ++i)
        whole = (whole & ((uint64_t(1) << i * part.bits) - 1)) | warp[sources[i]][lane]
                                                                     << i * part.bits;
      for (size_t i = 0; i < results.size(); ++i)
        warp[results[i]][lane] = whole >> i * part.bits;
    }
  };
}

namespace {
/// A comparison is the set of outcomes for which it holds.
struct Comparison {
  enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

  explicit Comparison(Decoder &decoder, Type type) : type(type), flushes(decoder.accept("ftz")) {
    // In the order of their sets, from 1.
    static constexpr const char *names[] = {"lt",  "eq",  "le",  "gt",  "ne",  "ge",  "num",
                                            "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"};
    for (auto [index, name] : llvm::enumerate(names))
      if (!outcomes && decoder.accept(name))
        outcomes = index + 1;
    if (!outcomes)
      outcomes = llvm::StringSwitch<unsigned>(decoder.acceptOneOf({"lo", "ls", "hi", "hs"}))
                     .Case("lo", Less)
                     .Case("ls", Less | Equal)
                     .Case("hi", Greater)
                     .Case("hs", Greater | Equal)
                     .Default(0);
    if (!outcomes)
      failInvalid("expected a comparison");
  }

  bool operator()(uint64_t a, uint64_t b) const {
    if (!type.isFloat()) {
      a = type.extend(a);
      b = type.extend(b);
      return outcomes & (a == b ? Equal : type.isLess(a, b) ? Less : Greater);
    }
    double x = type.decode(flushes ? type.flush(a) : a);
    double y = type.decode(flushes ? type.flush(b) : b);
    return outcomes & (x == y ? Equal : x < y ? Less : x > y ? Greater : Unordered);
  }

  Type type;
  bool flushes;
  unsigned outcomes = 0;
};
} // namespace

static Action decodeSetp(Decoder &decoder) {
  Type type = decoder.takeType();
  Comparison compare(decoder, type);
  StringRef combiner = decoder.acceptOneOf({"and", "or", "xor"});
  auto [first, second] = decoder.takeDestinationPair();
  Row a = decoder.takeSource(type), b = decoder.takeSource(type);
  Predicate other = combiner.empty() ? Predicate{decoder.getConstant(0)} : decoder.takePredicate();
  auto combine = [isAnd = combiner == "and", isOr = combiner == "or"](bool x, bool y) {
    return isAnd ? x && y : isOr ? x || y : x != y;
  };
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : getLanes(lanes)) {
      uint64_t x = warp[a][lane], y = warp[b][lane];
      bool low = compare(x, y), high = type.count == 2 ? compare(x >> 16, y >> 16) : !low;
      bool c = (warp[other.row][lane] & 1) != other.negated;
      warp[first][lane] = combine(low, c);
      warp[second][lane] = combine(high, c);
    }
  };
}

static Action decodeSet(Decoder &decoder) {
  Type result = decoder.takeType(), type = decoder.takeType();
  Comparison compare(decoder, type);
  uint64_t truth = result.isFloat() ? result.encode(1) : b32.getMask() >> (type.count - 1) * 16;
  return createLanewise<2>(decoder, type, [=](uint64_t a, uint64_t b) {
    return (compare(a, b) ? truth : 0) |
           (type.count == 2 && compare(a >> 16, b >> 16) ? truth << 16 : 0);
  });
}

static Action decodeTestp(Decoder &decoder) {
  Type type = decoder.takeType();
  StringRef test = decoder.acceptOneOf({"finite", "infinite", "number", "notanumber"});
  if (test.empty())
    failInvalid("expected a known test");
  bool onNaN = test == "notanumber", onInfinity = test == "infinite" || test == "number";
  bool onFinite = test == "finite" || test == "number";
  return createLanewise<1>(decoder, type, [=](uint64_t a) {
    double value = type.decode(a);
    return std::isnan(value) ? onNaN : std::isinf(value) ? onInfinity : onFinite;
  });
}

static Action decodeCvta(Decoder &decoder) {
  Space space = decoder.takeSpace();
  uint64_t offset = decoder.accept("to") ? -getWindow(space) : getWindow(space);
  return createLanewise<1>(decoder, decoder.takeType(), [=](uint64_t a) { return a + offset; });
}

static Action decodeMapa(Decoder &decoder) {
  decoder.requireCapability(90);
  decoder.takeSpace();
  return createLanewise<2>(decoder, decoder.takeType(), getAddressInBlock);
}

Action tegula::sim::decodeMove(Decoder &decoder) {
  StringRef name = decoder.getMnemonic();
  if (name == "mov")
    return decodeMov(decoder);
  if (name == "selp")
    return createLanewise<3>(decoder, decoder.takeType(),
                             [](uint64_t a, uint64_t b, uint64_t c) { return c & 1 ? a : b; });
  if (name == "setp")
    return decodeSetp(decoder);
  if (name == "set")
    return decodeSet(decoder);
  if (name == "testp")
    return decodeTestp(decoder);
  if (name == "cvta")
    return decodeCvta(decoder);
  if (name == "mapa")
    return decodeMapa(decoder);
  return nullptr;
}
