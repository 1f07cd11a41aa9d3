// The cost model with adjustable rates, for the benchmark that calibrates it.
#include "Bindings.h"

#include "tegula/Compiler/Compiler.h"
#include "tegula/CostModel/Time.h"

using namespace tegula;

namespace {
/// One kernel and launch, with the configurations that were timed.
class Predictor {
public:
  Predictor(const std::string &tileIR, const CompileOptions &options,
            const std::vector<Argument> &arguments, std::array<int64_t, 3> grid, int64_t smCount) {
    llvm::Expected<CompiledKernel> kernel = compile(tileIR, options, {arguments, grid, smCount});
    if (!kernel)
      python::raise("CompilationError", toString(kernel.takeError()));
    workload = std::move(kernel->workload);
    target = *Target::lookup(options.capability);
  }

  /// Returns the register model's estimate, which a nonzero `registers` replaces.
  unsigned addConfig(const ConfigFields &fields, unsigned registers) {
    KernelConfig config = toKernelConfig(fields);
    unsigned estimate = estimateRegisters(workload, config);
    configs.emplace_back(config, registers ? registers : estimate);
    return estimate;
  }

  std::vector<double> predict(const Rates &rates) const {
    std::vector<double> times;
    times.reserve(configs.size());
    for (const auto &[config, registers] : configs)
      times.push_back(TimeModel(workload, target, rates, config, registers).getMicroseconds());
    return times;
  }

private:
  Workload workload;
  Target target = {};
  std::vector<std::pair<KernelConfig, unsigned>> configs;
};
} // namespace

static void bindCostModel(py::module_ &module) {
  py::class_<Rates> rates(module, "Rates");
  rates.def(py::init());
#define TEGULA_BIND_RATE(name, value) rates.def_readwrite(#name, &Rates::name);
  TEGULA_RATES(TEGULA_BIND_RATE)
#undef TEGULA_BIND_RATE

  py::class_<Predictor>(module, "Predictor")
      .def(py::init<const std::string &, const CompileOptions &, const std::vector<Argument> &,
                    std::array<int64_t, 3>, int64_t>())
      .def("add_config", &Predictor::addConfig)
      .def("predict", &Predictor::predict, "The microseconds for each configuration.");
}
static const python::Binding binding(bindCostModel);
