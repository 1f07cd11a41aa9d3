// The path from `kernel[grid](...)` to the driver. Python runs only when something must be compiled
// or tuned, and for the user's own callables.
//
// The arguments are bound once, into a `Call` with a slot for each parameter and launch option. It
// then passes through one `Stage` for each decorator:
//
//   @autotune   fills the slots of the best configuration for this key
//   @heuristics fills the slots that its functions compute
//   @jit        finds the specialization and the variant, and launches it
//
// A subclass that overrides `run` takes part too: the call is handed to that method instead.
#ifndef TEGULA_PYTHON_LAUNCH_CALL_H
#define TEGULA_PYTHON_LAUNCH_CALL_H

#include "../Bindings.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace tegula::python {

/// Takes over a new reference from Python's C API, or throws the error that null stands for.
inline py::object own(PyObject *object) {
  if (!object)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

/// An interned string that is never freed.
inline PyObject *intern(const char *text) { return PyUnicode_InternFromString(text); }

/// Sets a borrowed callable, or with None clears it, and returns the previous value.
inline py::object exchangeHook(py::handle &hook, py::handle value) {
  py::handle previous = std::exchange(hook, value.is_none() ? py::handle() : value);
  return previous ? py::reinterpret_borrow<py::object>(previous) : py::none();
}

inline void checkDriver(llvm::Error error) {
  if (error)
    raise("DriverError", toString(std::move(error)));
}

template <typename T>
T checkDriver(llvm::Expected<T> result) {
  checkDriver(result.takeError());
  return std::forward<T>(*result);
}

/// The names of a kernel's slots: its parameters, then the launch options that are not among them.
class Signature {
public:
  Signature(std::string kernel, const py::list &parameters, const py::list &options);

  /// -1 for an unknown name.
  int find(PyObject *name) const;
  /// "argument 'x' of add", for errors.
  std::string describe(unsigned slot) const;

  std::string kernel;
  unsigned parameters;
  std::vector<py::object> names;

private:
  llvm::DenseMap<PyObject *, unsigned> slots;
};

/// One launch's arguments. Borrows the caller's objects, and keeps those that stages add.
struct Call {
  Call(const Signature &signature, PyObject *grid, llvm::ArrayRef<PyObject *> arguments);

  /// Fills an empty slot, as a keyword argument does.
  void bind(PyObject *name, PyObject *value);
  /// Fills a slot, whatever it held.
  void replace(PyObject *name, const py::object &value);
  /// The filled slots from `first` on, by name.
  py::dict named(unsigned first = 0) const;

  const Signature &signature;
  PyObject *grid;
  unsigned positional;
  llvm::SmallVector<PyObject *, 64> slots;
  llvm::SmallVector<py::object, 8> kept;
  std::optional<void *> stream; ///< Replaces the stream that the arguments name.
};

class Stage {
public:
  Stage(py::handle owner, std::shared_ptr<const Signature> signature)
      : owner(owner), signature(std::move(signature)) {}
  virtual ~Stage() = default;
  virtual py::object launch(Call &call) = 0;

  py::handle owner; ///< The Python object that this stage belongs to.
  std::shared_ptr<const Signature> signature;
  py::set owned; ///< Keeps what the stage points to, where the garbage collector can see it.
};

/// The layout of `_C.Launchable`, the base of every object that has `[grid]`.
struct Launchable {
  /// Raises unless `object` is one.
  static Launchable &from(py::handle object);

  /// Hands the call to this object's stage, or to its `run` method.
  py::object launch(Call &call);
  py::object run(const Call &call);
  void attach(std::unique_ptr<Stage> newStage);
  /// False while `run` is replaced, on the object or on its class, or launches have hooks.
  bool mayBypassRun();

  PyObject base;
  Stage *stage;
  PyObject *originalRun; ///< The class's `run` when the stage was attached.
  bool direct;           ///< Whether the stage may bypass `run`.
};

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCH_CALL_H
