// How much a launch computes and moves, for the roofline model.
#ifndef TEGULA_COMPILER_WORK_H
#define TEGULA_COMPILER_WORK_H

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace tegula {

/// Tile IR that has only the kernel's control flow, and one more argument: three `i64`s. To those
/// it adds the FLOPs on tensor cores, the same weighted by the operands' bytes, and the bytes of
/// all accessed tiles. It touches no other memory, so the executor can run it for a launch on any
/// device. None if the control flow depends on what the kernel reads.
std::optional<std::string> buildWorkCounter(llvm::StringRef tileIR);

} // namespace tegula

#endif // TEGULA_COMPILER_WORK_H
