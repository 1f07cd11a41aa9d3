// The boundary at which the simulator's faults become errors.
#include "Machine.h"

using namespace tegula;
using namespace tegula::sim;

void sim::fail(SimulationError::Kind kind, const Twine &text) {
  throw SimulationFailure{kind, text.str()};
}

void sim::failInvalid(const Twine &text) { fail(SimulationError::Invalid, text); }

std::string Program::describe(uint32_t pc) const {
  const Instruction &instruction = code[pc];
  const SourceLocation &position = instruction.position;
  std::string text = "`" + instruction.opcode + "`";
  if (auto file = files.find(position.file); file != files.end() && position.line)
    text += " at " + file->second + ":" + std::to_string(position.line);
  return text + " (PTX line " + std::to_string(position.ptxLine) + ")";
}

llvm::Expected<Simulator> Simulator::parse(StringRef ptx) {
  try {
    return Simulator(std::make_shared<Program>(parseProgram(ptx)));
  } catch (SimulationFailure &failure) {
    return llvm::make_error<SimulationError>(failure.kind, std::move(failure.text));
  }
}

llvm::Expected<SimulationCounters> Simulator::run(const LaunchPlan &plan, const Launch &launch,
                                                  const SimulationOptions &options) const {
  try {
    Machine machine(*program, plan, launch, options);
    machine.run();
    return machine.counters;
  } catch (SimulationFailure &failure) {
    return llvm::make_error<SimulationError>(failure.kind, plan.entry + ": " + failure.text);
  }
}
