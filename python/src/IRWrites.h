// Which of a kernel's arguments it may write through.
#ifndef TEGULA_PYTHON_IRWRITES_H
#define TEGULA_PYTHON_IRWRITES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula::python {

struct Writes {
  std::vector<bool> arguments; ///< Whether a written address derives from each argument.
  bool elsewhere = false;      ///< Whether one was loaded, or made from an integer.
};

Writes findWrites(mlir::func::FuncOp kernel);

/// Whether the kernel loads a pointer or makes one from an integer.
bool followsPointers(mlir::func::FuncOp kernel);

} // namespace tegula::python

#endif // TEGULA_PYTHON_IRWRITES_H
