#include "tegula/CostModel/Workload.h"

#include <algorithm>
#include <cmath>

using namespace tegula;

double Workload::getElementsPerThread(unsigned size, unsigned threads) const {
  // A tile that is broadcast to the largest takes that one's layout, in which a thread has about
  // equally many rows and columns.
  double lineCount = std::sqrt(double(maxTileSize) / threads);
  return std::max({double(size) / threads, std::min<double>(size, lineCount), 1.0});
}

unsigned Workload::getMaxDotSize() const {
  unsigned maxSize = 0;
  for (const Region &region : regions)
    for (const Dot &dot : region.dots)
      maxSize = std::max(maxSize, dot.rows * dot.columns);
  return maxSize;
}
