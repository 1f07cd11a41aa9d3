// Converts the compiler's crashes into errors, and keeps recursion over deep IR from causing one.
#ifndef TEGULA_COMPILER_RECOVERY_H
#define TEGULA_COMPILER_RECOVERY_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace tegula {

/// Runs `work`, and returns a fatal error of LLVM's, a failed assertion, a stack overflow or
/// another crash in it as an error. What `work` owned then leaks, and what it was changing may be
/// corrupt: the caller reports the error, and must not compile again in this process.
llvm::Error runSafely(llvm::function_ref<void()> work);

/// Runs `work` on a new thread, whose stack is large enough for a recursion through
/// `operationCount` ops, and waits for it. Only the pages that `work` touches take memory. `work`
/// must not throw.
llvm::Error runOnLargeStack(size_t operationCount, llvm::function_ref<void()> work);

} // namespace tegula

#endif // TEGULA_COMPILER_RECOVERY_H
