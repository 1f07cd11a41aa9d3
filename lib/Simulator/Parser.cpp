// Reads PTX text. It knows the directives and the shape of a statement, and no instruction.
#include "Syntax.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace tegula::sim;

uint64_t Term::parseLiteral(Type type) const {
  uint64_t bits = 0;
  double real = 0;
  bool isSingle = text.starts_with_insensitive("0f");
  if (isSingle || text.starts_with_insensitive("0d")) {
    if (text.substr(2).getAsInteger(16, bits))
      failInvalid("'" + text + "' is not a number");
    Type written = isSingle ? f32 : f64;
    bits ^= negated ? written.getSignBit() : 0;
    return type.isFloat() && type.bits >= 32 && type.bits != written.bits
               ? type.encode(written.decode(bits))
               : bits;
  }
  if (!text.rtrim('U').getAsInteger(0, bits))
    return (negated ? -bits : bits) + offset;
  if (text.getAsDouble(real))
    failInvalid("'" + text + "' is not a number");
  return (type.bits == 64 ? f64 : f32).encode(negated ? -real : real);
}

namespace {

/// Splits text into words, strings and punctuation. An opcode keeps its dots; directives do not.
class Lexer {
public:
  explicit Lexer(StringRef text) : rest(text) {}

  StringRef peek() const { return token; }
  unsigned getLine() const { return tokenLine; }

  StringRef next() {
    StringRef result = token;
    skipWhitespace();
    tokenLine = restLine;
    token = rest.take_front(getTokenLength());
    rest = rest.drop_front(token.size());
    return result;
  }

  bool accept(StringRef text) {
    if (token != text)
      return false;
    next();
    return true;
  }

  void expect(StringRef text) {
    if (!accept(text))
      failUnexpected("'" + text + "'");
  }

  StringRef takeWord() {
    if (token.empty() || !isWordCharacter(token[0]))
      failUnexpected("a name or a number");
    return next();
  }

  uint64_t takeNumber() { return Term{takeWord()}.parseLiteral(b64); }

  void skipLine() {
    for (unsigned current = tokenLine; !token.empty() && tokenLine == current;)
      next();
  }

  void skipPast(StringRef text) {
    while (!token.empty() && token != text)
      next();
    expect(text);
  }

  [[noreturn]] void failUnexpected(const Twine &expected) const {
    failInvalid("expected " + expected + ", found " +
                (token.empty() ? "the end" : "'" + token.str() + "'"));
  }

private:
  static bool isWordCharacter(char c) {
    return llvm::isAlnum(c) || c == '_' || c == '$' || c == '%';
  }

  void skipWhitespace() {
    StringRef start = rest;
    for (rest = rest.ltrim(); rest.starts_with("//") || rest.starts_with("/*"); rest = rest.ltrim())
      rest = rest.split(rest[1] == '/' ? "\n" : "*/").second;
    restLine += start.drop_back(rest.size()).count('\n');
  }

  size_t getTokenLength() const {
    size_t length = 1;
    if (rest.starts_with("\"")) {
      while (length < rest.size() && rest[length] != '"')
        length += rest[length] == '\\' ? 2 : 1;
      return length + 1;
    }
    bool isDirective = rest.starts_with(".");
    if (rest.empty() || (!isDirective && !isWordCharacter(rest[0])))
      return length;
    while (length < rest.size()) {
      if (rest.substr(length).starts_with("::"))
        length += 2;
      else if (isWordCharacter(rest[length]) || (rest[length] == '.' && !isDirective))
        ++length;
      else
        break;
    }
    return length;
  }

  StringRef rest, token;
  unsigned restLine = 1, tokenLine = 1;
};

/// The text between a state space and the end of a variable's name.
struct Declaration {
  StringRef name;
  Type type;
  uint32_t alignment = 1, bytes = 0;
};

class Parser {
public:
  Parser(StringRef ptx, Program &program) : lexer(ptx), program(program) {}

  Syntax parse() && {
    scope = &syntax.scopes.emplace_back();
    try {
      for (lexer.next(); !lexer.peek().empty();)
        parseTopLevel();
    } catch (SimulationFailure &failure) {
      failInvalid("PTX line " + Twine(lexer.getLine()) + ": " + failure.text);
    }
    program.dynamicShared = llvm::alignTo(program.dynamicShared, dynamicAlignment);
    return std::move(syntax);
  }

private:
  static constexpr uint32_t maxSpaceBytes = 1 << 24;

  void parseTopLevel() {
    StringRef token = lexer.peek();
    if (lexer.accept(".version") || lexer.accept(".address_size"))
      lexer.takeWord();
    else if (lexer.accept(".target"))
      parseTarget();
    else if (lexer.accept(".section"))
      lexer.skipPast("}");
    else if (token == ".visible" || token == ".extern" || token == ".weak" || token == ".common")
      lexer.next();
    else if (token == ".entry" || token == ".func")
      parseFunction();
    else if (!parseDirective())
      lexer.failUnexpected("a directive");
  }

  void parseTarget() {
    do {
      StringRef name = lexer.takeWord();
      if (name.consume_front("sm_"))
        name.consumeInteger(10, program.capability);
    } while (lexer.accept(","));
  }

  /// The directives that may appear inside a function as well as outside.
  bool parseDirective() {
    if (lexer.accept(".file")) {
      unsigned index = lexer.takeNumber();
      program.files[index] = lexer.peek().trim('"').str();
      lexer.skipLine();
    } else if (lexer.accept(".loc")) {
      position.file = lexer.takeNumber();
      position.line = lexer.takeNumber();
      lexer.skipLine();
    } else if (lexer.accept(".pragma")) {
      lexer.skipPast(";");
    } else if (lexer.accept(".reg")) {
      parseRegisters();
    } else if (lexer.accept(".global") || lexer.accept(".const")) {
      parseGlobalVariable();
    } else if (lexer.accept(".shared")) {
      parseSharedVariable();
    } else if (lexer.accept(".local") || lexer.accept(".param")) {
      allocateVariable(parseDeclaration(), Space::Local, program.localBytes);
      lexer.expect(";");
    } else {
      return false;
    }
    return true;
  }

  void define(StringRef name, Symbol symbol) {
    if (!scope->symbols.try_emplace(name, symbol).second)
      failInvalid("'" + name + "' is defined twice");
  }

  Type parseType() {
    std::optional<Type> type = Type::parse(lexer.peek().substr(1));
    if (!type)
      lexer.failUnexpected("a type");
    lexer.next();
    return *type;
  }

  void parseRegisters() {
    uint32_t bytes = parseType().getBytes();
    do {
      StringRef name = lexer.takeWord();
      if (lexer.accept("<")) {
        scope->families[name] = {Symbol::Register, lexer.takeNumber(), bytes};
        lexer.expect(">");
      } else {
        define(name, {Symbol::Register, program.rows++, bytes});
      }
    } while (lexer.accept(","));
    lexer.expect(";");
  }

  uint32_t parseSize() {
    uint64_t size = lexer.takeNumber();
    if (size > maxSpaceBytes)
      failInvalid("the size " + Twine(size) + " is too large");
    return size;
  }

  Declaration parseDeclaration() {
    Declaration result;
    if (lexer.accept(".align"))
      result.alignment = parseSize();
    result.type = parseType();
    result.bytes = result.type.getBytes();
    result.alignment = std::max(result.alignment, result.bytes);
    // These describe what a pointer parameter points to.
    while (lexer.accept(".ptr") || lexer.accept(".global"))
      if (lexer.accept(".align"))
        lexer.takeNumber();
    result.name = lexer.takeWord();
    if (lexer.accept("[")) {
      result.bytes *= lexer.peek() == "]" ? 0 : parseSize();
      lexer.expect("]");
    }
    return result;
  }

  /// Appends a variable to a space that is `end` bytes long so far.
  Extent allocateVariable(const Declaration &variable, Space space, uint32_t &end) {
    Extent extent = {uint32_t(llvm::alignTo(end, variable.alignment)), variable.bytes};
    end = extent.offset + extent.bytes;
    if (end > maxSpaceBytes)
      failInvalid("'" + variable.name + "' does not fit its state space");
    uint64_t window = space == Space::Global ? variableWindow : 0;
    define(variable.name, {Symbol::Variable, window + extent.offset, extent.bytes, space});
    return extent;
  }

  void parseSharedVariable() {
    Declaration variable = parseDeclaration();
    if (variable.bytes) {
      allocateVariable(variable, Space::Shared, program.dynamicShared);
    } else {
      dynamicAlignment = std::max(dynamicAlignment, variable.alignment);
      define(variable.name, {Symbol::DynamicShared, 0, 0, Space::Shared});
    }
    lexer.expect(";");
  }

  void parseGlobalVariable() {
    Declaration variable = parseDeclaration();
    uint32_t end = program.variables.size();
    uint32_t offset = allocateVariable(variable, Space::Global, end).offset;
    program.variables.resize(end);
    if (lexer.accept("=")) {
      for (const Term &term : parseOperand().terms) {
        if (offset == end)
          failInvalid("'" + variable.name + "' has too many initial values");
        uint64_t bits = term.parseLiteral(variable.type);
        std::memcpy(&program.variables[offset], &bits, variable.type.getBytes());
        offset += variable.type.getBytes();
      }
    }
    lexer.expect(";");
  }

  SmallVector<Extent> parseParameters(bool isEntry) {
    SmallVector<Extent> extents;
    if (!lexer.accept("(") || lexer.accept(")"))
      return extents;
    uint32_t end = 0;
    do {
      lexer.expect(".param");
      extents.push_back(
          isEntry ? allocateVariable(parseDeclaration(), Space::Parameter, end)
                  : allocateVariable(parseDeclaration(), Space::Local, program.localBytes));
    } while (lexer.accept(","));
    lexer.expect(")");
    return extents;
  }

  void parseAttributes(Function &function) {
    while (lexer.peek().starts_with(".")) {
      StringRef name = lexer.next();
      if (name == ".pragma") {
        lexer.skipPast(";");
        continue;
      }
      uint64_t product = 1;
      while (Term{lexer.peek()}.isLiteral()) {
        product *= lexer.takeNumber();
        lexer.accept(",");
      }
      if (uint64_t *field = llvm::StringSwitch<uint64_t *>(name)
                                .Case(".reqntid", &function.requiredThreads)
                                .Case(".maxntid", &function.maxThreads)
                                .Case(".maxnreg", &function.maxRegisters)
                                .Case(".minnctapersm", &function.minBlocks)
                                .Default(nullptr))
        *field = product;
    }
  }

  void openScope() { scope = &syntax.scopes.emplace_back(Scope{scope}); }

  void parseFunction() {
    Function header;
    header.isEntry = lexer.next() == ".entry";
    header.link = program.rows++;
    openScope();
    header.results = parseParameters(false);
    StringRef name = lexer.takeWord();
    header.parameters = parseParameters(header.isEntry);
    parseAttributes(header);

    Function &function = program.functions[name];
    if (function.start)
      failInvalid("'" + name + "' is defined twice");
    function = header;
    if (!lexer.accept(";"))
      parseBody(function);
    scope = scope->parent;
  }

  void parseBody(Function &function) {
    function.start = syntax.statements.size();
    position = {};
    Scope *outer = scope;
    lexer.expect("{");
    for (openScope(); scope != outer;) {
      if (lexer.accept("{"))
        openScope();
      else if (lexer.accept("}"))
        scope = scope->parent;
      else if (!lexer.accept(";") && !parseDirective())
        parseStatement(function);
    }
    syntax.statements.push_back({"ret", std::nullopt, {}, scope, &function, position});
  }

  void parseLabel(StringRef name) {
    if (lexer.accept(".branchtargets"))
      parseTerms(scope->branchTables[name], ";");
    else
      define(name, {Symbol::Label, syntax.statements.size()});
  }

  void parseStatement(const Function &function) {
    position.ptxLine = lexer.getLine();
    Statement statement = {"", std::nullopt, {}, scope, &function, position};
    if (lexer.accept("@"))
      statement.guard = parseTerm();
    statement.opcode = lexer.takeWord();
    if (lexer.accept(":"))
      return parseLabel(statement.opcode);
    while (lexer.peek().starts_with("."))
      statement.opcode += lexer.next();
    if (lexer.peek() != ";") {
      do
        statement.operands.push_back(parseOperand());
      while (lexer.accept(","));
    }
    lexer.expect(";");
    syntax.statements.push_back(std::move(statement));
  }

  Term parseTerm() {
    Term term;
    term.negated = lexer.accept("!") || lexer.accept("-");
    term.text = lexer.takeWord();
    while (lexer.accept("+") || lexer.peek() == "-")
      term.offset += lexer.accept("-") ? -lexer.takeNumber() : lexer.takeNumber();
    return term;
  }

  void parseTerms(Operand &operand, StringRef close) {
    if (lexer.accept(close))
      return;
    do
      operand.terms.push_back(parseTerm());
    while (lexer.accept(","));
    lexer.expect(close);
  }

  Operand parseOperand() {
    Operand operand;
    if (lexer.peek() == "{" || lexer.peek() == "(") {
      operand.kind = Operand::List;
      parseTerms(operand, lexer.next() == "{" ? "}" : ")");
    } else if (lexer.accept("[")) {
      operand = {Operand::Address, {parseTerm()}};
      if (lexer.accept(",")) {
        lexer.expect("{");
        parseTerms(operand, "}");
      }
      lexer.expect("]");
    } else {
      operand.terms.push_back(parseTerm());
      if (lexer.accept("|"))
        operand = {Operand::Pair, {operand.terms[0], parseTerm()}};
    }
    return operand;
  }

  Lexer lexer;
  Program &program;
  Syntax syntax;
  Scope *scope = nullptr;
  SourceLocation position;
  uint32_t dynamicAlignment = 16;
};

} // namespace

Syntax tegula::sim::parseSyntax(StringRef ptx, Program &program) {
  return Parser(ptx, program).parse();
}
