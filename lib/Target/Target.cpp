// Sources: the CUDA C++ Programming Guide, "Technical Specifications per Compute Capability", and
// the "Target ISA Notes" of each instruction in the PTX ISA.
#include "tegula/Target/Target.h"

#include <algorithm>

using namespace tegula;

static constexpr Target targets[] = {
    {.capability = 80,
     .name = "sm_80",
     .sharedBytes = 163 << 10,
     .maxThreadsPerSM = 2048,
     .maxCTAsPerSM = 32,
     .typicalSMCount = 108},
    {.capability = 86,
     .name = "sm_86",
     .sharedBytes = 99 << 10,
     .maxThreadsPerSM = 1536,
     .maxCTAsPerSM = 16,
     .typicalSMCount = 84},
    {.capability = 89,
     .name = "sm_89",
     .sharedBytes = 99 << 10,
     .maxThreadsPerSM = 1536,
     .maxCTAsPerSM = 24,
     .typicalSMCount = 128,
     .hasFP8 = true},
    {.capability = 90,
     .name = "sm_90a",
     .sharedBytes = 227 << 10,
     .maxThreadsPerSM = 2048,
     .maxCTAsPerSM = 32,
     .typicalSMCount = 132,
     .hasFP8 = true,
     .hasWgmma = true,
     .hasWarpSpecialization = true,
     .hasClusters = true,
     .hasStoreMatrix = true,
     .hasVectorAtomics = true,
     .hasBFloat16Ops = true,
     .hasDependentLaunch = true},
};

std::span<const Target> Target::getAll() { return targets; }

std::optional<Target> Target::lookup(int capability) {
  const Target *found = std::ranges::find(targets, capability, &Target::capability);
  return found == std::end(targets) ? std::nullopt : std::optional(*found);
}
