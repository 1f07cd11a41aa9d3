// The back end and its launch plans, for Python.
#include "Bindings.h"

#include "tegula/Compiler/Compiler.h"
#include "tegula/Compiler/Work.h"
#include "tegula/Plan/Merge.h"

using namespace tegula;

// A plan in Python is nested tuples of integers, which the disk cache can store as they are.
using NodeData = std::tuple<uint8_t, int64_t, int64_t>;
using MapData = std::tuple<uint32_t, uint32_t, NodeId, std::vector<NodeId>, std::vector<NodeId>,
                           std::vector<uint32_t>>;
using FeedbackData = std::tuple<ConfigFields, unsigned, unsigned, bool>;
using ParameterData = std::tuple<uint32_t, uint32_t>;

static LaunchPlan deserializePlan(const py::dict &data) {
  LaunchPlan plan;
  auto read = [&]<typename T>(const char *name, T &field) { field = data[name].cast<T>(); };
  for (auto [kind, lhs, rhs] : data["nodes"].cast<std::vector<NodeData>>())
    plan.nodes.push_back({static_cast<HostNode::Kind>(kind), lhs, rhs});
  for (const MapData &map : data["tensor_maps"].cast<std::vector<MapData>>())
    plan.tensorMaps.push_back(std::make_from_tuple<TensorMap>(map));
  for (auto [bytes, source] : data["parameters"].cast<std::vector<ParameterData>>())
    plan.parameters.push_back({bytes, source});
  read("entry", plan.entry);
  read("guards", plan.guards);
  read("hints", plan.hints);
  read("blocks", plan.blocks);
  read("threads", plan.threads);
  read("shared_bytes", plan.sharedBytes);
  read("cluster_size", plan.clusterSize);
  read("cooperative", plan.cooperative);
  read("dependent_launch", plan.dependentLaunch);
  return plan;
}

static py::dict serializePlan(const LaunchPlan &plan) {
  using namespace py::literals;
  // Structured bindings name every field, so a new one cannot be left out of the cache unnoticed.
  const auto &[entry, nodes, guards, hints, tensorMaps, parameters, blocks, threads, sharedBytes,
               clusterSize, cooperative, dependentLaunch] = plan;
  py::list nodeData, mapData, parameterData;
  for (auto [kind, lhs, rhs] : nodes)
    nodeData.append(NodeData(kind, lhs, rhs));
  for (const auto &[elementBytes, swizzleBytes, base, extents, byteStrides, box] : tensorMaps)
    mapData.append(MapData(elementBytes, swizzleBytes, base, extents, byteStrides, box));
  for (auto [bytes, source] : parameters)
    parameterData.append(ParameterData(bytes, source));
  return py::dict("entry"_a = entry, "nodes"_a = nodeData, "guards"_a = guards, "hints"_a = hints,
                  "tensor_maps"_a = mapData, "parameters"_a = parameterData, "blocks"_a = blocks,
                  "threads"_a = threads, "shared_bytes"_a = sharedBytes,
                  "cluster_size"_a = clusterSize, "cooperative"_a = cooperative,
                  "dependent_launch"_a = dependentLaunch);
}

static Match matchLaunch(const LaunchPlan &plan, const std::vector<Argument> &arguments,
                         std::array<int64_t, 3> grid, int64_t processors, int64_t maxClusterSize) {
  std::vector<int64_t> values(plan.nodes.size());
  evaluate(plan.nodes, {arguments, grid, processors, maxClusterSize}, values.data());
  return matchPlan(plan, values);
}

void python::raiseFault(const llvm::Twine &message, const std::string &ir) {
  py::object save = py::module_::import("tegula.runtime.cache").attr("save_reproducer");
  raise("CompilerFault", message + save(ir, ".mlir").cast<std::string>());
}

/// Only a kernel that does not fit is known to leave the process intact.
static py::dict describeError(llvm::Error error) {
  using namespace py::literals;
  CompileError found(CompileError::Fault, "");
  llvm::handleAllErrors(
      std::move(error), [&](const CompileError &known) { found = known; },
      [&](const llvm::ErrorInfoBase &other) { found.text = other.message(); });
  return py::dict("error"_a = py::make_tuple(static_cast<uint8_t>(found.kind),
                                             py::bytes(found.text), py::bytes(found.reproducer)),
                  "is_intact"_a = found.kind == CompileError::OutOfResources);
}

[[noreturn]] static void raiseCompileError(const py::handle &description) {
  auto [kind, text, reproducer] = description.cast<std::tuple<uint8_t, std::string, std::string>>();
  CompileError found(static_cast<CompileError::Kind>(kind), text, reproducer);
  if (found.kind == CompileError::OutOfResources)
    python::raise("OutOfResources", found.text);
  if (found.kind == CompileError::User)
    python::raise("CompilationError", py::module_::import("tegula.frontend.source")
                                          .attr("with_excerpts")(found.text)
                                          .cast<std::string>());
  python::raiseFault(found.text, found.reproducer);
}

/// Runs in a worker process, which cannot raise Tegula's exceptions.
static py::dict compileInProcess(const std::string &tileIR, const CompileOptions &options,
                                 const std::vector<Argument> &arguments,
                                 std::array<int64_t, 3> grid, int64_t processors,
                                 int64_t maxClusterSize) {
  using namespace py::literals;
  llvm::Expected<CompiledKernel> kernel = [&] {
    py::gil_scoped_release released;
    return compile(tileIR, options, {arguments, grid, processors, maxClusterSize});
  }();
  if (!kernel)
    return describeError(kernel.takeError());
  py::list remarks;
  for (const Remark &remark : kernel->remarks)
    remarks.append(py::make_tuple(remark.file, remark.line, remark.text));
  py::list candidates;
  for (const auto &[config, microseconds, registers] : kernel->candidates)
    candidates.append(
        py::dict("config"_a = config, "microseconds"_a = microseconds, "registers"_a = registers));
  return py::dict("is_intact"_a = true, "candidates"_a = candidates,
                  "tolerated_registers"_a = kernel->toleratedRegisters,
                  "plan"_a = serializePlan(kernel->plan), "ptx"_a = kernel->ptx,
                  "gpu"_a = kernel->gpuIR, "llir"_a = kernel->llvmIR, "remarks"_a = remarks,
                  "pass_changes"_a = kernel->passChanges);
}

static py::dict compileInWorker(const py::args &arguments) {
  py::dict result =
      py::module_::import("tegula.runtime.workers").attr("compile_in_worker")(*arguments);
  if (result.contains("error"))
    raiseCompileError(result["error"]);
  return result;
}

static std::optional<py::dict> mergePlanData(const py::dict &first, const py::dict &second) {
  std::optional<LaunchPlan> merged = mergePlans(deserializePlan(first), deserializePlan(second));
  return merged ? std::optional(serializePlan(*merged)) : std::nullopt;
}

static void bindCompile(py::module_ &module) {
  py::enum_<Match>(module, "Match")
      .value("INVALID", Match::Invalid)
      .value("VALID", Match::Valid)
      .value("PREFERRED", Match::Preferred);

  py::class_<LaunchPlan>(module, "LaunchPlan")
      .def(py::init(&deserializePlan))
      .def("match", matchLaunch, "Takes (arguments, grid, processors, max_cluster_size).");

  py::class_<CompileOptions>(module, "CompileOptions")
      .def(py::init())
      .def_readwrite("capability", &CompileOptions::capability)
      .def_readwrite("num_warps", &CompileOptions::numWarps)
      .def_readwrite("num_stages", &CompileOptions::numStages)
      .def_readwrite("max_registers", &CompileOptions::maxRegisters)
      .def_readwrite("fuse_multiply_add", &CompileOptions::fuseMultiplyAdd)
      .def_readwrite("fixed_order", &CompileOptions::fixedOrder)
      .def_readwrite("cooperative", &CompileOptions::cooperative)
      .def_readwrite("dependent_launch", &CompileOptions::dependentLaunch)
      .def_readwrite("general", &CompileOptions::general)
      .def_readwrite("fallback", &CompileOptions::fallback)
      .def_readwrite("triton_abi", &CompileOptions::tritonAbi)
      .def_readwrite("keep_stages", &CompileOptions::keepStages)
      .def_readwrite("record_passes", &CompileOptions::recordPasses)
      .def_readwrite("verify_each", &CompileOptions::verifyEach)
      .def_readwrite("check_uniformity", &CompileOptions::checkUniformity)
      .def_readwrite("libdevice", &CompileOptions::libdevice)
      .def_readwrite("kernel_config", &CompileOptions::forcedConfig)
      .def_property(
          "feedback",
          [](const CompileOptions &options) {
            const auto &[config, registers, spilledBytes, serializesWgmma] = options.feedback;
            return FeedbackData(config, registers, spilledBytes, serializesWgmma);
          },
          [](CompileOptions &options, const FeedbackData &data) {
            options.feedback = std::make_from_tuple<AssemblerFeedback>(data);
          });

  module.def("compile_in_process", compileInProcess);
  module.def("compile", compileInWorker, "Takes the arguments of compile_in_process.");
  module.def("merge_plans", mergePlanData);
  module.def("add_plan_as_hint", [](const py::dict &plan, const py::dict &other, bool isNegated) {
    return serializePlan(addPlanAsHint(deserializePlan(plan), deserializePlan(other), isNegated));
  });
  module.def("build_work_counter", [](const std::string &text) { return buildWorkCounter(text); });
}
static const python::Binding binding(bindCompile);
