// The PTX simulator, for Python.
#include "Bindings.h"

#include "tegula/Simulator/Simulator.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/JSON.h"

using namespace tegula;
using namespace py::literals;

static const char *exceptionFor(SimulationError::Kind kind) {
  switch (kind) {
  case SimulationError::OutOfBounds:
    return "OutOfBounds";
  case SimulationError::Race:
    return "RaceError";
  case SimulationError::Deadlock:
    return "DeadlockError";
  case SimulationError::Assertion:
    return "DeviceAssertionError";
  default:
    return "ExecutionError";
  }
}

/// Text from the kernel's memory need not be UTF-8.
static std::string printable(llvm::StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

template <typename T>
static T valueOrRaise(llvm::Expected<T> result) {
  if (result)
    return std::move(*result);
  SimulationError found(SimulationError::Invalid, "");
  llvm::handleAllErrors(result.takeError(), [&](const SimulationError &error) { found = error; });
  python::raise(exceptionFor(found.kind), printable(found.text));
}

static Simulator parse(const std::string &ptx) {
  py::gil_scoped_release released;
  return valueOrRaise(Simulator::parse(ptx));
}

static py::dict run(const Simulator &simulator, const LaunchPlan &plan,
                    const std::vector<Argument> &arguments, std::array<int64_t, 3> grid,
                    uint64_t seed, int64_t processors, const std::string &races,
                    uint64_t instructionLimit, bool followsPointers) {
  auto scope = llvm::StringSwitch<std::optional<SimulationOptions::Races>>(races)
                   .Case("none", SimulationOptions::None)
                   .Case("block", SimulationOptions::Cluster)
                   .Case("launch", SimulationOptions::Launch)
                   .Default(std::nullopt);
  if (!scope)
    python::raise("LaunchError",
                  "races are checked within 'none', 'block' or 'launch', not '" + races + "'");
  std::string printed;
  llvm::raw_string_ostream output(printed);
  llvm::Expected<SimulationCounters> result = [&] {
    py::gil_scoped_release released;
    return simulator.run(plan, {arguments, grid, processors},
                         {seed, *scope, instructionLimit, &output, followsPointers});
  }();
  if (!printed.empty())
    py::print(printable(printed), "end"_a = "");
  SimulationCounters counters = valueOrRaise(std::move(result));
  return py::dict(
      "instructions"_a = counters.instructions, "global_requests"_a = counters.globalRequests,
      "global_sectors"_a = counters.globalSectors, "global_bytes"_a = counters.globalBytes,
      "shared_requests"_a = counters.sharedRequests, "bank_conflicts"_a = counters.bankConflicts);
}

static void bindSimulator(py::module_ &module) {
  py::class_<Simulator>(module, "Simulator")
      .def(py::init(&parse), "ptx"_a)
      .def("run", run, "Runs one launch on host memory, and returns its counters.", "plan"_a,
           "arguments"_a, "grid"_a, "seed"_a = 0, "processors"_a = Launch().processors,
           "races"_a = "launch", "instruction_limit"_a = UINT64_MAX, "follows_pointers"_a = false);
}
static const python::Binding binding(bindSimulator);
