// Branches, calls and exits, and the two functions that the driver supplies.
#include "../Decoder.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/raw_ostream.h"

using namespace tegula;
using namespace tegula::sim;

namespace {
/// One lane's view of memory.
struct Thread {
  Warp &warp;
  unsigned lane;

  uint8_t *locateLocal(Extent extent) const {
    return warp.locate(Space::Local, extent.offset, extent.bytes, 1, lane).data;
  }
  uint64_t load(uint64_t address, unsigned bytes) const {
    uint64_t value = 0;
    std::memcpy(&value, warp.locate(Space::Generic, address, bytes, bytes, lane).data, bytes);
    return value;
  }
  uint64_t loadArgument(Extent extent, unsigned bytes = 8) const {
    return load(getWindow(Space::Local) + extent.offset, bytes);
  }
  std::string loadString(uint64_t address) const {
    std::string text;
    while (uint64_t character = load(address++, 1))
      text += char(character);
    return text;
  }
};
} // namespace

/// Prints one conversion of a format, whose value is at `cursor` or the next aligned address.
static void printValue(llvm::raw_ostream &os, const Thread &thread, StringRef &format,
                       uint64_t &cursor) {
  StringRef flags = format.take_front(format.find_first_not_of("-+ #.0123456789"));
  format = format.substr(flags.size());
  bool isLong = format.starts_with("l");
  format = format.ltrim("lh");
  if (format.empty() || flags.size() > 6 || !StringRef("diuxXocpsfFeEgGaA").contains(format[0]))
    failInvalid("printf has a conversion that the simulator does not know");
  char letter = format[0];
  format = format.drop_front();

  bool isFloat = StringRef("fFeEgGaA").contains(letter);
  unsigned bytes = isLong || isFloat || letter == 'p' || letter == 's' ? 8 : 4;
  cursor = llvm::alignTo(cursor, bytes) + bytes;
  uint64_t value = thread.load(cursor - bytes, bytes);
  std::string conversion = "%" + flags.str();
  if (isFloat)
    os << llvm::format((conversion + letter).c_str(), f64.decode(value));
  else if (letter == 's')
    os << llvm::format((conversion + letter).c_str(), thread.loadString(value).c_str());
  else if (letter == 'p')
    os << llvm::format_hex(value, 0);
  else if (bytes == 8 && letter != 'c')
    os << llvm::format((conversion + "ll" + letter).c_str(), value);
  else
    os << llvm::format((conversion + letter).c_str(), uint32_t(value));
}

static void print(const Thread &thread, ArrayRef<Extent> arguments) {
  llvm::raw_null_ostream nullStream;
  llvm::raw_ostream *output = thread.warp.machine.options.output;
  llvm::raw_ostream &os = output ? *output : nullStream;
  std::string text = thread.loadString(thread.loadArgument(arguments[0]));
  uint64_t cursor = thread.loadArgument(arguments[1]);
  for (StringRef format = text; !format.empty();) {
    if (!format.consume_front("%") || format.starts_with("%")) {
      os << format.front();
      format = format.drop_front();
    } else {
      printValue(os, thread, format, cursor);
    }
  }
}

static void failAssertion(const Thread &thread, ArrayRef<Extent> arguments) {
  fail(SimulationError::Assertion,
       thread.loadString(thread.loadArgument(arguments[1])) + ":" +
           Twine(thread.loadArgument(arguments[2], 4)) +
           ": device assertion failed: " + thread.loadString(thread.loadArgument(arguments[0])));
}

static SmallVector<Extent> decodeCallList(Decoder &decoder) {
  SmallVector<Extent> extents;
  if (decoder.isNext(Operand::List)) {
    for (const Term &term : decoder.takeOperand().terms) {
      Symbol symbol = decoder.resolveSymbol(term, Symbol::Variable);
      extents.push_back({uint32_t(symbol.value), symbol.bytes});
    }
  }
  return extents;
}

static void copyAll(const Thread &thread, ArrayRef<Extent> to, ArrayRef<Extent> from) {
  for (auto [target, source] : llvm::zip(to, from))
    std::copy_n(thread.locateLocal(source), std::min(target.bytes, source.bytes),
                thread.locateLocal(target));
}

/// Set in a function's link register when it has returned to its call, which then runs again to
/// fetch the results.
constexpr uint64_t returned = uint64_t(1) << 32;

static Action decodeCall(Decoder &decoder) {
  SmallVector<Extent> results = decodeCallList(decoder);
  if (!decoder.isNext(Operand::Single))
    failInvalid("expected a function");
  StringRef name = decoder.takeOperand().terms[0].text;
  SmallVector<Extent> arguments = decodeCallList(decoder);
  if ((name == "vprintf" && arguments.size() == 2) ||
      (name == "__assertfail" && arguments.size() == 5))
    return [=, builtin = name == "vprintf" ? print : failAssertion](Warp &warp, Mask lanes) {
      for (unsigned lane : getLanes(lanes))
        builtin({warp, lane}, arguments);
    };

  Function callee = decoder.program.functions.lookup(name);
  if (!callee.start || callee.isEntry || callee.parameters.size() != arguments.size())
    failInvalid("no function '" + name + "' takes these arguments");
  return [=, start = *callee.start](Warp &warp, Mask lanes) {
    for (unsigned lane : getLanes(lanes)) {
      uint64_t &link = warp[callee.link][lane];
      if (link < returned)
        failInvalid("the simulator does not run recursive calls");
      if (link == (returned | warp.pc)) {
        copyAll({warp, lane}, results, callee.results);
        link = UINT64_MAX;
      } else {
        copyAll({warp, lane}, callee.parameters, arguments);
        link = warp.pc;
        warp.jump(Mask(1) << lane, start);
      }
    }
  };
}

static Action decodeReturn(Decoder &decoder) {
  if (decoder.getMnemonic() == "exit" || decoder.getFunction().isEntry)
    return [](Warp &warp, Mask lanes) { warp.exit(lanes); };
  return [link = decoder.getFunction().link](Warp &warp, Mask lanes) {
    for (unsigned lane : getLanes(lanes)) {
      warp.jump(Mask(1) << lane, warp[link][lane]);
      warp[link][lane] |= returned;
    }
  };
}

static Action decodeBranch(Decoder &decoder) {
  Row index = decoder.getMnemonic() == "brx" && decoder.accept("idx") ? decoder.takeSource()
                                                                      : decoder.getConstant(0);
  SmallVector<uint32_t> targets = decoder.takeTargets();
  if (targets.size() == 1)
    return [target = targets[0]](Warp &warp, Mask lanes) { warp.jump(lanes, target); };
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : getLanes(lanes)) {
      uint32_t choice = warp[index][lane];
      if (choice >= targets.size())
        failInvalid("there is no branch target " + Twine(choice));
      warp.jump(Mask(1) << lane, targets[choice]);
    }
  };
}

/// Warps release registers to their block's pool, and wait until it has those that they request.
static Action decodeSetmaxnreg(Decoder &decoder) {
  decoder.requireCapability(90);
  decoder.expectAligned();
  decoder.takeType();
  bool grows = decoder.acceptOneOf({"inc", "dec"}) == "inc";
  uint64_t count = decoder.takeImmediate();
  if (count < 24 || count > 256 || count % 8)
    failInvalid("the count must be a multiple of 8 from 24 to 256");
  return [=](Warp &warp, Mask) {
    if (grows ? count < warp.registerLimit : count > warp.registerLimit)
      failInvalid("cannot change in this direction from " + Twine(warp.registerLimit) +
                  " registers to " + Twine(count));
    uint64_t available = warp.block.freeRegisters + warp.registerLimit;
    if (count > available)
      return warp.stall("registers");
    warp.block.freeRegisters = available - count;
    warp.registerLimit = count;
  };
}

Action tegula::sim::decodeControl(Decoder &decoder) {
  StringRef name = decoder.getMnemonic();
  if (decoder.isOneOf({"bra", "brx", "call", "ret", "exit"})) {
    decoder.accept("uni");
    if (name.starts_with("br"))
      return decodeBranch(decoder);
    return name == "call" ? decodeCall(decoder) : decodeReturn(decoder);
  }
  if (name == "trap")
    return [](Warp &, Mask) { fail(SimulationError::Assertion, "the kernel trapped"); };
  if (name == "setmaxnreg")
    return decodeSetmaxnreg(decoder);
  if (name == "nanosleep") {
    decoder.takeSource(decoder.takeType());
    return doNothing;
  }
  if (name == "griddepcontrol") {
    decoder.requireCapability(90);
    decoder.acceptOneOf({"wait", "launch_dependents"});
    return doNothing;
  }
  return nullptr;
}
