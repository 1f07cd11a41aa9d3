#include "tegula/CostModel/Rates.h"

using namespace tegula;

// Only sm_90 is calibrated. The others replace its clock, bandwidth, cache size and tensor core
// throughput by those in NVIDIA's data sheets for the A100, the RTX 3090 and the RTX 4090.
Rates Rates::get(const Target &target) {
  switch (target.capability) {
  case 80:
    return {.cyclesPerMicrosecond = 1410,
            .dramBytesPerCycle = 1200,
            .l2CapacityBytes = 20e6,
            .mmaSyncWorkPerCycle = 1800};
  case 86:
    return {.cyclesPerMicrosecond = 1700,
            .dramBytesPerCycle = 500,
            .l2CapacityBytes = 5e6,
            .mmaSyncWorkPerCycle = 500};
  case 89:
    return {.cyclesPerMicrosecond = 2500,
            .dramBytesPerCycle = 370,
            .l2CapacityBytes = 60e6,
            .mmaSyncWorkPerCycle = 500};
  default:
    return {};
  }
}
