// The widest vector with which a structured access can be made.
#ifndef TEGULA_ANALYSIS_VECTORSIZE_H
#define TEGULA_ANALYSIS_VECTORSIZE_H

#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Dialect/TileGPU/Access.h"

namespace tegula::tgpu {

/// Sets `access.vectorSize` and `access.hasPartialTail` from its other fields, under the guards on
/// alignment that this adds.
void computeVectorSize(Access &access, AxisInfoAnalysis &axisInfo);

} // namespace tegula::tgpu

#endif // TEGULA_ANALYSIS_VECTORSIZE_H
