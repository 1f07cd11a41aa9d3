// Orders a launch with the streams and the memory of other frameworks.
#ifndef TEGULA_PYTHON_LAUNCH_SYNCHRONIZATION_H
#define TEGULA_PYTHON_LAUNCH_SYNCHRONIZATION_H

#include "Encoding.h"

#include "tegula/Runtime/Context.h"

namespace tegula::python {

/// Makes `stream` wait for every other stream that an argument names. Releases the DLPack capsules
/// of the launches in `context` that have completed.
void synchronizeBeforeLaunch(const Encoding &encoding, const Context &context, CUstream stream);

/// Makes those other streams wait for `stream`, so that their frameworks neither read a result nor
/// reuse an input's memory too early. Retains the DLPack capsules until the launch has completed.
void synchronizeAfterLaunch(const Encoding &encoding, const Context &context, CUstream stream);

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCH_SYNCHRONIZATION_H
