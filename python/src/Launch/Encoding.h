// A call's arguments as the compiler and the driver see them: a key that tells specializations
// apart (types, constexprs and options), and the run-time leaves in order.
#ifndef TEGULA_PYTHON_LAUNCH_ENCODING_H
#define TEGULA_PYTHON_LAUNCH_ENCODING_H

#include "Arrays.h"
#include "Constants.h"

namespace tegula::python {

struct ScalarType {
  /// One of the language's names, such as "i32" or "bf16". Null if it is no scalar type.
  static const ScalarType *named(llvm::StringRef name);

  enum Kind : uint8_t { Signed, Unsigned, Float, BFloat };
  PyObject *name;
  Kind kind;
  unsigned bits;
};

/// How a kernel declares a slot. Launch options count as constexpr.
struct Declaration {
  bool isConstexpr = true;
  bool mayFold = false;                   ///< Whether the value 1 may become a constexpr.
  const ScalarType *annotation = nullptr; ///< Fixes a scalar's type.
  PyObject *defaultValue = nullptr;
};

class Encoding {
public:
  struct Leaf {
    PyObject *type; ///< An interned name: "i32", "*fp16".
    unsigned slot;
    bool onHost, readOnly;
  };

  /// With `foldOnes`, integers equal to 1 are constexprs, as Triton always has them.
  Encoding(const Call &call, llvm::ArrayRef<Declaration> declarations, ConstantPool &constants,
           bool foldOnes);

  /// Ends the key with the compile target's capability, for a kernel whose code depends on it.
  void setCapability(uint64_t capability);

  /// The call's own stream, or PyTorch's current stream on `device`, or else the first of
  /// `namedStreams`.
  CUstream stream() const;

  llvm::SmallVector<uint64_t, 64> key;
  llvm::SmallVector<Argument, 32> arguments;
  llvm::SmallVector<Leaf, 32> leaves;
  /// The distinct streams on which arrays of other frameworks have work. Null is the legacy stream.
  llvm::SmallVector<CUstream, 2> namedStreams;
  /// The DLPack capsules that keep arguments' memory alive.
  llvm::SmallVector<py::object, 2> capsules;
  int device = hostDevice;
  bool anyReadOnly = false;

private:
  enum Tag : uint8_t { Integer, Real, Object, Sequence, Descriptor, Option, Folded, Capability };

  void addValue(PyObject *value, const Declaration &declaration);
  void addOther(PyObject *value, const Declaration &declaration);
  void addConstant(PyObject *value);
  void addInteger(PyObject *value, const ScalarType *type);
  void addReal(double value, const ScalarType &type);
  void addDescriptor(py::handle descriptor);
  void addArray(const Array &array);
  void addLeaf(PyObject *type, const Argument &argument, bool onHost = false,
               bool readOnly = false);
  void addWords(Tag tag, uint64_t payload);
  void addStream(uintptr_t handle);
  void reachHostArrays();
  [[noreturn]] void reject(const llvm::Twine &reason, const char *error = "LaunchError") const;

  const Signature &signature;
  ConstantPool &constants;
  std::optional<void *> explicitStream;
  bool foldOnes, hasCapability = false;
  unsigned slot = 0, deviceSlot = 0;
  bool anyOnHost = false, anyArray = false, usesTorch = false;
};

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCH_ENCODING_H
