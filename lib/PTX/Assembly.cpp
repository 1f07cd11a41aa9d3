#include "Assembly.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InlineAsm.h"

using namespace llvm;
using namespace tegula::ptx;

std::string Assembly::add(char prefix, Type *type) {
  unsigned bits = type->getPrimitiveSizeInBits();
  char letter = type->isFloatTy()    ? 'f'
                : type->isDoubleTy() ? 'd'
                : bits == 1          ? 'b'
                : bits == 16         ? 'h'
                : bits == 32         ? 'r'
                                     : 'l';
  constraints.push_back(prefix ? std::string{prefix, letter} : std::string{letter});
  return "$" + utostr(constraints.size() - 1);
}

std::string Assembly::out(Type *type) {
  outputs.push_back(type);
  return add('=', type);
}

SmallVector<std::string> Assembly::inOut(ArrayRef<Reg> values) {
  return map_to_vector(values, [&](Reg value) {
    if (!isa<PoisonValue>(value))
      tied.push_back({outputs.size(), value});
    return out(value->getType());
  });
}

std::string Assembly::in(Reg value) {
  inputs.push_back(value);
  return add(0, value->getType());
}

std::string Assembly::in(Address address) {
  if (!isInt<24>(address.offset))
    address = {builder.CreateAdd(address.base,
                                 ConstantInt::getSigned(address.base->getType(), address.offset))};
  return "[" + in(address.base) + (address.offset ? "+" + itostr(address.offset) : "") + "]";
}

SmallVector<std::string> Assembly::in(ArrayRef<Reg> values) {
  return map_to_vector(values, [&](Reg value) { return in(value); });
}

std::string Assembly::guard(Reg predicate) {
  return predicate && predicate != builder.getTrue() ? "@" + in(predicate) + " " : "";
}

std::string Assembly::list(ArrayRef<std::string> operands) { return join(operands, ", "); }

Regs Assembly::emit(const Twine &text, bool isPure) {
  for (auto [index, value] : tied) {
    // Without the `&`, another input that has the same value could share the register.
    constraints[index].insert(1, "&");
    constraints.push_back(utostr(index));
    inputs.push_back(value);
  }
  Type *result = outputs.empty()       ? builder.getVoidTy()
                 : outputs.size() == 1 ? outputs[0]
                                       : StructType::get(builder.getContext(), outputs);
  auto types = map_to_vector(inputs, [](Reg input) { return input->getType(); });
  CallInst *call = builder.CreateCall(InlineAsm::get(FunctionType::get(result, types, false),
                                                     text.str(), join(constraints, ","), !isPure),
                                      inputs);
  call->setDoesNotThrow();
  if (isPure) {
    call->setDoesNotAccessMemory();
    call->addFnAttr(Attribute::WillReturn);
  } else {
    call->setConvergent();
  }
  if (outputs.size() == 1)
    return {call};
  Regs results;
  for (unsigned index = 0; index < outputs.size(); ++index)
    results.push_back(builder.CreateExtractValue(call, index));
  return results;
}
