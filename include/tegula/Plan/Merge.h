// Variants whose guards differ may still compile to the same code. They then share one plan.
#ifndef TEGULA_PLAN_MERGE_H
#define TEGULA_PLAN_MERGE_H

#include "tegula/Plan/LaunchPlan.h"

#include <optional>

namespace tegula {

/// A plan that is valid where either is valid, and preferred where either is preferred. None unless
/// they differ only in their guards and hints.
std::optional<LaunchPlan> mergePlans(const LaunchPlan &first, const LaunchPlan &second);

/// `plan` with one more hint: that `other` is preferred, or with `isNegated` that it is not.
LaunchPlan addPlanAsHint(const LaunchPlan &plan, const LaunchPlan &other, bool isNegated);

} // namespace tegula

#endif // TEGULA_PLAN_MERGE_H
