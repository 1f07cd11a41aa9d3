// Ranks the candidate configurations by predicted time, and records the best:
//
//   func.func @kernel(...) attributes {tgpu.warps_hint = 4}
//     =>
//   func.func @kernel(...) attributes {tgpu.config = #tgpu.config<threads = 16, programs_per_cta =
//   8, ...>}
//
// The literal mapping is the author's own, with one program to a CTA. Another candidate must beat
// it by more than the model's error.
//
// Preconditions: accesses are structured, and every pass that changes rounding by the shape of the
// loops has run. Every candidate is valid for every launch, so planning adds hints and no guards.
#include "tegula/Dialect/TileGPU/Planner.h"

#include "tegula/Analysis/WorkloadAnalysis.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/CostModel/Time.h"
#include "tegula/Dialect/TileGPU/Passes.h"

#include <ranges>

namespace tegula::tgpu {
#define GEN_PASS_DEF_PLAN
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

namespace {
class Planner {
public:
  Planner(func::FuncOp kernel, PlannerExchange &exchange)
      : kernel(kernel), exchange(exchange), workload(exchange.workload), target(getTarget(kernel)),
        rates(Rates::get(target)) {}
  void run();

private:
  unsigned getRegisters(const KernelConfig &config) const;
  TimeModel createModel(const KernelConfig &config, unsigned registers) const {
    return {workload, target, rates, config, registers};
  }
  /// The predicted time of candidate `index`, biased toward the literal mapping.
  double getScore(size_t index, double gridScale) const;
  size_t findBest(double gridScale) const;
  unsigned findToleratedRegisters(size_t chosen) const;
  void addGridHints(size_t chosen);
  void addTripCountHints();
  void emitRemarks(size_t chosen);

  func::FuncOp kernel;
  PlannerExchange &exchange;
  const Workload &workload;
  Target target;
  Rates rates;
  std::vector<KernelConfig> configs;
  SmallVector<TimeModel, 0> models;
};
} // namespace

/// The register model's estimate, corrected by its error for the configuration that ptxas has seen.
unsigned Planner::getRegisters(const KernelConfig &config) const {
  unsigned estimate = estimateRegisters(workload, config);
  if (!exchange.feedback)
    return estimate;
  const auto &[assembled, registers, spilledRegisters, serializesWgmma] = *exchange.feedback;
  // With a producer, ptxas reports what each thread starts with, so only spills are informative.
  if (assembled.warpSpecialize && !spilledRegisters)
    return estimate;
  unsigned actual =
      (assembled.warpSpecialize ? getRegisterBudget(assembled) : registers) + spilledRegisters;
  // In a kernel that spills, nearly all registers hold tiles, which the threads divide among them.
  if (spilledRegisters) {
    unsigned scaled = actual * assembled.threads / config.threads;
    if (config.numStages > 1 && assembled.numStages == 1)
      scaled -= std::min(scaled, registersSavedByPipelining);
    return std::max(scaled, std::min(estimate, actual));
  }
  return estimate * actual / estimateRegisters(workload, assembled);
}

double Planner::getScore(size_t index, double gridScale) const {
  const auto &feedback = exchange.feedback;
  double score = models[index].getMicroseconds(gridScale);
  if (index > 0)
    score *= 1 + threshold::minPredictedGain;
  if (!feedback || feedback->config != configs[index])
    return score;
  // These spills are certain, whereas ptxas often avoids the few that the model predicts.
  if (feedback->spilledRegisters)
    score *= 1 + threshold::maxToleratedLoss;
  return feedback->serializesWgmma ? score * threshold::serializedWgmmaSlowdown : score;
}

size_t Planner::findBest(double gridScale) const {
  return std::ranges::min(std::views::iota(size_t(0), configs.size()), {},
                          [&](size_t index) { return getScore(index, gridScale); });
}

unsigned Planner::findToleratedRegisters(size_t chosen) const {
  const KernelConfig &config = configs[chosen];
  if (configs.size() == 1 || config.warpSpecialize)
    return Target::maxRegistersPerThread;
  double limit = models[chosen].getMicroseconds() * (1 + threshold::maxToleratedLoss);
  unsigned registers = llvm::alignTo(getRegisters(config), Target::registerGranularity);
  while (registers < getRegisterBudget(config) &&
         createModel(config, registers + Target::registerGranularity).getMicroseconds() <= limit)
    registers += Target::registerGranularity;
  return registers;
}

/// The variant stays the preferred one over the range of grids in which it is nearly the best.
void Planner::addGridHints(size_t chosen) {
  Specializer specializer(kernel);
  double programCount = workload.gridSizeX * workload.gridSizeYZ;
  for (double factor : {0.5, 2.0}) {
    double scale = factor;
    auto isInRange = [&] { return programCount * scale >= 1 && programCount * scale <= INT32_MAX; };
    while (isInRange() && getScore(chosen, scale) <=
                              getScore(findBest(scale), scale) * (1 + threshold::maxToleratedLoss))
      scale *= factor;
    if (isInRange())
      specializer.addHint(specializer.numPrograms().apply(
          HostNode::Less,
          static_cast<int64_t>(std::ceil(programCount * scale / std::sqrt(factor)))));
  }
  if (unsigned packed = configs[chosen].programsPerCTA; packed > 1)
    specializer.addHint(specializer.leaf(HostNode::Grid, 0).apply(HostNode::Less, packed));
}

/// Short, medium and long loops prefer different configurations.
void Planner::addTripCountHints() {
  Specializer specializer(kernel);
  kernel.walk([&](scf::ForOp loop) {
    if (HostExpr tripCount = HostExpr::getTripCount(loop); tripCount && !loop.getStaticTripCount())
      for (int64_t bound : threshold::tripCountClasses)
        specializer.addHint(tripCount.apply(HostNode::Less, bound));
  });
}

void Planner::emitRemarks(size_t chosen) {
  const KernelConfig &config = configs[chosen];
  if (config.programsPerCTA > 1)
    emitRemark(kernel) << config.programsPerCTA << " programs share a CTA, with " << config.threads
                       << " threads each";
  else
    emitRemark(kernel) << "each program computes on " << config.threads / warpSize << " warps";
  emitRemark(kernel) << llvm::formatv(
                            "predicted time is {0:F1} us, and {1:F1} us for the literal mapping",
                            models[chosen].getMicroseconds(), models[0].getMicroseconds())
                            .str();
}

void Planner::run() {
  exchange.workload = analyzeWorkload(kernel);
  configs = enumerateConfigs(kernel, workload);
  assert(!configs.empty() && "the literal mapping is always a candidate");
  for (const KernelConfig &config : configs)
    models.push_back(createModel(config, getRegisters(config)));
  size_t chosen = findBest(1);
  setConfig(kernel, configs[chosen]);
  if (configs.size() > 1) {
    addGridHints(chosen);
    addTripCountHints();
  }
  emitRemarks(chosen);

  exchange.toleratedRegisters = findToleratedRegisters(chosen);
  std::vector<RankedConfig> &ranking = exchange.candidates;
  ranking.clear();
  for (auto [config, model] : llvm::zip(configs, models))
    ranking.push_back({config, model.getMicroseconds(), getRegisters(config)});
  std::swap(ranking[0], ranking[chosen]);
  std::ranges::stable_sort(llvm::drop_begin(ranking), {}, &RankedConfig::microseconds);
}

void tgpu::planKernel(func::FuncOp kernel, PlannerExchange &exchange) {
  Planner(kernel, exchange).run();
}

void tgpu::planRemainingFields(func::FuncOp kernel) {
  if (llvm::all_of(KernelConfig::getFields(), [&](const KernelConfig::Field &field) {
        return getConfigField(kernel, field.member).has_value();
      }))
    return;
  KernelConfig config = getConfig(kernel);
  for (auto member : {&KernelConfig::threads, &KernelConfig::programsPerCTA, &KernelConfig::splitK})
    setConfigField(kernel, member, config.*member);
  PlannerExchange exchange;
  planKernel(kernel, exchange);
  for (auto member : {&KernelConfig::threads, &KernelConfig::programsPerCTA, &KernelConfig::splitK})
    setConfigField(kernel, member, config.*member);
}

namespace {
struct Plan : tgpu::impl::PlanBase<Plan> {
  explicit Plan(PlannerExchange *exchange = nullptr) : exchange(exchange) {}
  void runOnOperation() override {
    PlannerExchange unused;
    planKernel(getOperation(), exchange ? *exchange : unused);
  }
  PlannerExchange *exchange;
};
} // namespace

std::unique_ptr<Pass> tgpu::createPlan(PlannerExchange &exchange) {
  return std::make_unique<Plan>(&exchange);
}
