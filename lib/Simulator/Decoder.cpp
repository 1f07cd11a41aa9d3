// Resolves a statement's modifiers and operands for the instruction families.
#include "Decoder.h"

#include "llvm/ADT/StringExtras.h"

using namespace tegula::sim;

Program tegula::sim::parseProgram(StringRef ptx) {
  Program program;
  Syntax syntax = parseSyntax(ptx, program);
  Decoder decoder(program);
  program.code.reserve(syntax.statements.size());
  for (const Statement &statement : syntax.statements) {
    try {
      program.code.push_back(decoder.decode(statement));
    } catch (SimulationFailure &failure) {
      failInvalid("PTX line " + Twine(statement.position.ptxLine) + ", `" + statement.opcode +
                  "`: " + failure.text);
    }
  }
  return program;
}

Instruction Decoder::decode(const Statement &next) {
  statement = &next;
  operands = next.operands;
  modifiers.clear();
  auto [head, tail] = StringRef(next.opcode).split('.');
  mnemonic = head;
  tail.split(modifiers, '.', -1, /*KeepEmpty=*/false);

  instruction = {};
  instruction.position = next.position;
  instruction.opcode = next.opcode;
  if (next.guard)
    instruction.guard = {Row(resolveSymbol(*next.guard, Symbol::Register).value),
                         next.guard->negated};
  for (auto family : {decodeMove, decodeConversion, decodeMemory, decodeControl, decodeCollective,
                      decodeBarrier, decodeAsyncCopy, decodeMatrix, decodeFloat, decodeInteger})
    if (!instruction.action)
      instruction.action = family(*this);

  if (!instruction.action)
    failInvalid("unknown instruction");
  if (!modifiers.empty())
    failInvalid("unknown modifier ." + modifiers[0]);
  if (!operands.empty())
    failInvalid("too many operands");
  return std::move(instruction);
}

void Decoder::requireCapability(unsigned capability) const {
  if (program.capability < capability)
    failInvalid("needs sm_" + Twine(capability) + ", but the target is sm_" +
                Twine(program.capability));
}

//===----------------------------------------------------------------------===//
// Modifiers
//===----------------------------------------------------------------------===//

template <typename Test>
static StringRef takeFirst(SmallVector<StringRef> &modifiers, Test test) {
  auto *found = llvm::find_if(modifiers, test);
  if (found == modifiers.end())
    return "";
  StringRef result = *found;
  modifiers.erase(found);
  return result;
}

StringRef Decoder::acceptOneOf(std::initializer_list<StringRef> choices) {
  return takeFirst(modifiers, [&](StringRef text) { return llvm::is_contained(choices, text); });
}

bool Decoder::accept(StringRef modifier) { return !acceptOneOf({modifier}).empty(); }

void Decoder::expect(StringRef modifier) {
  if (!accept(modifier))
    failInvalid("expected the modifier ." + modifier);
}

void Decoder::expectAligned() {
  expect("sync");
  expect("aligned");
  instruction.aligned = true;
}

StringRef Decoder::acceptNumbered(StringRef prefix) {
  auto matches = [&](StringRef text) {
    return text.consume_front(prefix) && Term{text}.isLiteral();
  };
  return takeFirst(modifiers, matches).substr(prefix.size());
}

bool Decoder::hasFloatType() const {
  return llvm::any_of(modifiers,
                      [](StringRef text) { return Type::parse(text).value_or(b32).isFloat(); });
}

Type Decoder::takeType() {
  std::optional<Type> result;
  takeFirst(modifiers, [&](StringRef text) { return (result = Type::parse(text)).has_value(); });
  if (!result)
    failInvalid("expected a known type");
  return *result;
}

Space Decoder::takeSpace() {
  StringRef text = acceptOneOf({"global", "const", "shared", "shared::cta", "shared::cluster",
                                "local", "param", "param::entry", "param::func"});
  if (text.starts_with("shared"))
    return text == "shared::cluster" ? Space::Cluster : Space::Shared;
  if (text.starts_with("param"))
    return Space::Parameter;
  if (text == "local")
    return Space::Local;
  return text.empty() ? Space::Generic : Space::Global;
}

std::optional<RoundingMode> Decoder::takeRounding(StringRef suffix) {
  for (auto [text, mode] : {std::pair("rn", RoundingMode::NearestTiesToEven),
                            {"rna", RoundingMode::NearestTiesToAway},
                            {"rz", RoundingMode::TowardZero},
                            {"rm", RoundingMode::TowardNegative},
                            {"rp", RoundingMode::TowardPositive}})
    if (accept((text + suffix).str()))
      return mode;
  return std::nullopt;
}

Ordering Decoder::takeOrdering() {
  bool isWide = acceptOneOf({"cta", "cluster", "gpu", "gl", "sys"}) != "cta";
  accept("weak");
  StringRef order = acceptOneOf({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"});
  bool isBoth =
      order == "acq_rel" || order == "sc" || (order.empty() && isOneOf({"fence", "membar"}));
  return {!order.empty(), isWide && (isBoth || order == "acquire"),
          isWide && (isBoth || order == "release")};
}

void Decoder::skipCacheHints() {
  if (accept("L2::cache_hint")) {
    if (operands.empty())
      failInvalid("expected a cache policy");
    operands = operands.drop_back();
  }
  acceptOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  acceptOneOf({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
               "L1::no_allocate"});
  acceptOneOf({"L2::64B", "L2::128B", "L2::256B"});
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

std::optional<Symbol> Decoder::lookUp(StringRef name) {
  StringRef prefix = name.rtrim("0123456789");
  uint64_t index = 0;
  bool isNumbered = !name.substr(prefix.size()).getAsInteger(10, index);
  for (Scope *scope = statement->scope; scope; scope = scope->parent) {
    if (auto found = scope->symbols.find(name); found != scope->symbols.end()) {
      Symbol result = found->second;
      if (result.kind == Symbol::DynamicShared)
        result = {Symbol::Variable, program.dynamicShared, 0, Space::Shared};
      return result;
    }
    auto family = scope->families.find(prefix);
    if (isNumbered && family != scope->families.end() && index < family->second.value)
      return scope->symbols[name] = {Symbol::Register, program.rows++, family->second.bytes};
  }
  return std::nullopt;
}

Symbol Decoder::resolveSymbol(const Term &term, Symbol::Kind kind) {
  std::optional<Symbol> found = lookUp(term.text);
  if (!found || found->kind != kind)
    failInvalid("'" + term.text + "' is not a declared " +
                (kind == Symbol::Register ? "register"
                 : kind == Symbol::Label  ? "label"
                                          : "variable"));
  return *found;
}

Row Decoder::getConstant(uint64_t bits) {
  auto [entry, isNew] = constantRows.try_emplace(bits, program.rows);
  if (isNew)
    program.constants.emplace_back(program.rows++, bits);
  return entry->second;
}

Row Decoder::read(const Term &term, Type type) {
  if (term.isLiteral())
    return getConstant(type.kind == Type::Pred ? term.parseLiteral(type) != 0
                                               : term.parseLiteral(type));
  std::optional<Symbol> found = lookUp(term.text);
  if (found && found->space == Space::Shared)
    return program.sharedAddresses.emplace_back(program.rows++, found->value + term.offset).first;
  if (found && found->kind == Symbol::Variable)
    return getConstant(found->value + term.offset);
  if (term.negated || term.offset)
    failInvalid("'" + term.text + "' cannot be part of an expression here");
  if (SpecialRegister special = found ? nullptr : findSpecialRegister(term.text)) {
    auto [entry, isNew] = specialRows.try_emplace(term.text, program.rows);
    if (isNew)
      program.specials.emplace_back(program.rows++, special);
    return entry->second;
  }
  return instruction.reads.emplace_back(resolveSymbol(term, Symbol::Register).value);
}

Row Decoder::write(const Term &term) {
  if (term.text == "_")
    return sink;
  return instruction.writes.emplace_back(resolveSymbol(term, Symbol::Register).value);
}

const Operand &Decoder::takeOperand() {
  if (operands.empty())
    failInvalid("too few operands");
  return operands.consume_front();
}

static ArrayRef<Term> getTerms(const Operand &operand, size_t count) {
  if (operand.kind > Operand::List || operand.terms.empty())
    failInvalid("expected a register, a literal or a vector");
  if (count && operand.terms.size() != count)
    failInvalid("expected " + Twine(count) + " values in an operand that has " +
                Twine(operand.terms.size()));
  return operand.terms;
}

const Term &Decoder::takeTerm() { return getTerms(takeOperand(), 1)[0]; }

Row Decoder::takeSource(Type type) { return read(takeTerm(), type); }

Rows Decoder::takeSources(Type type, size_t count) {
  Rows rows;
  for (const Term &term : getTerms(takeOperand(), count))
    rows.push_back(read(term, type));
  return rows;
}

Rows Decoder::takeDestinations(size_t count) {
  Rows rows;
  for (const Term &term : getTerms(takeOperand(), count))
    rows.push_back(write(term));
  return rows;
}

std::pair<Row, Row> Decoder::takeDestinationPair() {
  if (!isNext(Operand::Pair))
    return {takeDestination(), sink};
  ArrayRef<Term> terms = takeOperand().terms;
  return {write(terms[0]), write(terms[1])};
}

bool Decoder::acceptOperand(std::initializer_list<StringRef> names) {
  if (!isNext(Operand::Single) || !llvm::is_contained(names, operands[0].terms[0].text))
    return false;
  takeOperand();
  return true;
}

bool Decoder::isNextPredicate() {
  return isNext(Operand::Single) && lookUp(operands[0].terms[0].text).value_or(Symbol()).bytes == 1;
}

Predicate Decoder::takePredicate() {
  Term term = takeTerm();
  bool negated = !term.isLiteral() && std::exchange(term.negated, false);
  return {read(term, {Type::Pred, 1}), negated};
}

uint64_t Decoder::takeImmediate() { return takeTerm().parseLiteral(b64); }

SmallVector<uint32_t> Decoder::takeTargets() {
  ArrayRef<Term> labels = takeTerm();
  if (auto table = statement->scope->branchTables.find(labels[0].text);
      table != statement->scope->branchTables.end())
    labels = table->second.terms;
  SmallVector<uint32_t> positions;
  for (const Term &label : labels)
    positions.push_back(resolveSymbol(label, Symbol::Label).value);
  return positions;
}

Address Decoder::takeAddress(Space space, Rows *coordinates) {
  if (!isNext(Operand::Address))
    failInvalid("expected an address");
  ArrayRef<Term> terms = takeOperand().terms;
  Term base = terms.consume_front();
  if (!coordinates && !terms.empty())
    failInvalid("expected an address without coordinates");
  for (const Term &term : terms)
    coordinates->push_back(read(term, s32));

  Address result = {space, 0, std::exchange(base.offset, 0), b64.getMask()};
  result.base = read(base, b64);
  if (std::optional<Symbol> found = lookUp(base.text)) {
    if (found->kind == Symbol::Variable)
      result.space = found->space;
    else if (found->bytes < 8)
      result.mask = b32.getMask();
  }
  if (getWindow(result.space) == getWindow(Space::Shared))
    result.mask = b32.getMask();
  return result;
}
