// Gives each argument its type and its bits. What is common is read here; the rest is explained to
// us by `tegula.runtime.arrays`.
#include "Encoding.h"

#include "tegula/Runtime/Context.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringMap.h"

#include <bit>

using namespace tegula;
using namespace tegula::python;

const ScalarType *ScalarType::named(llvm::StringRef name) {
  static const llvm::StringMap<ScalarType> types = [] {
    llvm::StringMap<ScalarType> all;
    auto add = [&](const std::string &prefix, Kind kind, std::initializer_list<unsigned> widths) {
      for (unsigned bits : widths) {
        std::string name = prefix + std::to_string(bits);
        all[name] = {intern(name.c_str()), kind, bits};
      }
    };
    add("i", Signed, {8, 16, 32, 64});
    add("u", Unsigned, {1, 8, 16, 32, 64});
    add("fp", Float, {16, 32, 64});
    add("bf", BFloat, {16});
    return all;
  }();
  auto found = types.find(name);
  return found == types.end() ? nullptr : &found->second;
}

/// The types that Python's scalars get when no annotation says otherwise.
static const ScalarType *u1, *i32, *i64, *u64, *fp32;

static py::object getArraysAttribute(const char *name) {
  static py::handle module = py::module_::import("tegula.runtime.arrays").release();
  return module.attr(name);
}

static llvm::ArrayRef<PyObject *> getItems(PyObject *sequence) {
  return {PySequence_Fast_ITEMS(sequence), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence))};
}

Encoding::Encoding(const Call &call, llvm::ArrayRef<Declaration> declarations,
                   ConstantPool &constants, bool foldOnes)
    : signature(call.signature), constants(constants), explicitStream(call.stream),
      foldOnes(foldOnes) {
  if (foldOnes)
    key.push_back(Folded);
  for (; slot < signature.parameters; ++slot) {
    if (declarations[slot].isConstexpr)
      addConstant(call.slots[slot]);
    else
      addValue(call.slots[slot], declarations[slot]);
  }
  for (; slot < call.slots.size(); ++slot) {
    if (call.slots[slot]) {
      addWords(Option, slot);
      addConstant(call.slots[slot]);
    }
  }
  if (!anyArray) {
    auto [ordinal, stream] =
        getArraysAttribute("get_current_device_and_stream")().cast<std::pair<int, uintptr_t>>();
    device = ordinal;
    addStream(stream);
  }
  if (anyOnHost && device != hostDevice)
    reachHostArrays();
}

CUstream Encoding::stream() const {
  if (explicitStream)
    return static_cast<CUstream>(*explicitStream);
  if (usesTorch)
    return currentTorchStream(device);
  return namedStreams.empty() ? nullptr : namedStreams.front();
}

void Encoding::addStream(uintptr_t handle) {
  auto *named = reinterpret_cast<CUstream>(handle);
  if (named == CU_STREAM_LEGACY)
    named = nullptr;
  if (!llvm::is_contained(namedStreams, named))
    namedStreams.push_back(named);
}

void Encoding::reject(const llvm::Twine &reason, const char *error) const {
  raise(error, signature.describe(slot) + " " + reason);
}

inline void Encoding::addWords(Tag tag, uint64_t payload) {
  key.push_back(tag);
  key.push_back(payload);
}

inline void Encoding::addLeaf(PyObject *type, const Argument &argument, bool onHost,
                              bool readOnly) {
  key.push_back(reinterpret_cast<uintptr_t>(type));
  arguments.push_back(argument);
  leaves.push_back({type, slot, onHost, readOnly});
}

void Encoding::addConstant(PyObject *value) {
  if (PyLong_CheckExact(value)) {
    int overflow = 0;
    if (int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow); !overflow)
      return addWords(Integer, number);
  }
  if (PyFloat_CheckExact(value))
    return addWords(Real, std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(value)));
  if (!PyTuple_CheckExact(value) && !PyList_CheckExact(value))
    return addWords(Object, reinterpret_cast<uintptr_t>(constants.getRepresentative(value)));
  addWords(Sequence, getItems(value).size());
  for (PyObject *item : getItems(value))
    addConstant(item);
}

void Encoding::setCapability(uint64_t capability) {
  if (!std::exchange(hasCapability, true))
    addWords(Capability, capability);
}

void Encoding::addValue(PyObject *value, const Declaration &declaration) {
  const ScalarType *type = declaration.annotation;
  if (PyLong_Check(value)) {
    if (PyBool_Check(value))
      return addInteger(value, type ? type : u1);
    if (foldOnes && declaration.mayFold && py::handle(value).equal(py::int_(1)))
      return addWords(Folded, 1);
    return addInteger(value, type);
  }
  if (Array array; readTorchTensor(value, array)) {
    usesTorch |= array.device != hostDevice;
    return addArray(array);
  }
  if (PyFloat_Check(value))
    return addReal(PyFloat_AS_DOUBLE(value), type ? *type : *fp32);
  if (value == Py_None)
    return addConstant(value);
  if (!PyTuple_Check(value))
    return addOther(value, declaration);
  // A named tuple's fields are part of its type.
  addConstant(reinterpret_cast<PyObject *>(Py_TYPE(value)));
  addWords(Sequence, getItems(value).size());
  for (PyObject *item : getItems(value))
    addValue(item, {.isConstexpr = false, .mayFold = declaration.mayFold});
}

void Encoding::addOther(PyObject *value, const Declaration &declaration) {
  static py::handle descriptorType = getArraysAttribute("TensorDescriptor").release();
  if (PyObject_TypeCheck(value, reinterpret_cast<PyTypeObject *>(descriptorType.ptr())))
    return addDescriptor(value);
  py::object meaning = getArraysAttribute("interpret")(py::handle(value), signature.describe(slot));
  if (meaning.is_none())
    return addConstant(value);
  if (!py::isinstance<py::tuple>(meaning))
    return addValue(meaning.ptr(), declaration);
  auto [type, argument, ordinal, stream, readOnly, capsule] = meaning.cast<
      std::tuple<py::handle, Argument, int, std::optional<uintptr_t>, bool, py::object>>();
  if (stream)
    addStream(*stream);
  if (!capsule.is_none())
    capsules.push_back(capsule);
  addArray({type.ptr(), argument, ordinal, readOnly});
}

void Encoding::addInteger(PyObject *value, const ScalarType *type) {
  int overflow = 0;
  int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (!type && !overflow)
    return addLeaf((llvm::isInt<32>(number) ? i32 : i64)->name, {number});
  type = type ? type : u64;
  bool fits = !overflow;
  if (type->kind >= ScalarType::Float)
    return addReal(py::float_(py::reinterpret_borrow<py::object>(value)), *type);
  if (type == u1)
    return addLeaf(u1->name, {number != 0});
  if (type == u64 && overflow > 0) {
    number = static_cast<int64_t>(PyLong_AsUnsignedLongLong(value));
    fits = !PyErr_Occurred();
    PyErr_Clear();
  } else if (type->kind == ScalarType::Signed) {
    fits &= llvm::isIntN(type->bits, number);
  } else {
    fits &= number >= 0 && llvm::isUIntN(type->bits, number);
  }
  if (!fits)
    reject(llvm::formatv("is {0}, which does not fit {1}", std::string(py::str(value)),
                         type == u64 ? "64 bits" : std::string(py::str(type->name))),
           "IntegerTooLarge");
  addLeaf(type->name, {llvm::SignExtend64(number, type->bits)});
}

void Encoding::addReal(double value, const ScalarType &type) {
  if (&type == fp32)
    return addLeaf(type.name, {std::bit_cast<uint32_t>(static_cast<float>(value))});
  if (type.kind < ScalarType::Float)
    reject("is a float, but is annotated as " + std::string(py::str(type.name)));
  llvm::APFloat number(value);
  if (bool inexact = false; type.bits == 16)
    number.convert(type.kind == ScalarType::Float ? llvm::APFloat::IEEEhalf()
                                                  : llvm::APFloat::BFloat(),
                   llvm::APFloat::rmNearestTiesToEven, &inexact);
  addLeaf(type.name, {static_cast<int64_t>(number.bitcastToAPInt().getZExtValue())});
}

void Encoding::addDescriptor(py::handle descriptor) {
  static const std::array names = {intern("base"),    intern("shape"),
                                   intern("strides"), intern("block_shape"),
                                   intern("padding"), intern("round_f32_to_tf32")};
  auto [base, shape, strides, blockShape, padding, roundsToTf32] = names;
  auto field = [&](PyObject *name) { return own(PyObject_GetAttr(descriptor.ptr(), name)); };
  py::tuple block = field(blockShape);
  key.push_back(Descriptor);
  addConstant(block.ptr());
  addConstant(field(padding).ptr());
  addConstant(field(roundsToTf32).ptr());
  addValue(field(base).ptr(), {.isConstexpr = false});
  for (auto [name, type] : {std::pair(shape, i32), std::pair(strides, i64)}) {
    py::tuple items = field(name);
    if (items.size() != block.size())
      reject("is a descriptor whose shape, strides and block shape differ in rank");
    for (PyObject *item : getItems(items.ptr()))
      addInteger(own(PyNumber_Index(item)).ptr(), type);
  }
}

void Encoding::addArray(const Array &array) {
  bool onHost = array.device == hostDevice;
  bool onGPU = !onHost && array.device != noDevice;
  if (onGPU && device == hostDevice) {
    device = array.device;
    deviceSlot = slot;
  } else if (onGPU && device != array.device) {
    reject(llvm::formatv("is on GPU {0}, but {1} is on GPU {2}", array.device,
                         signature.describe(deviceSlot), device));
  }
  anyArray = true;
  anyOnHost |= onHost;
  anyReadOnly |= array.readOnly;
  addLeaf(array.type, array.argument, onHost, array.readOnly);
}

/// Pinned memory may go along with device arrays, under the address that the GPU knows it by.
void Encoding::reachHostArrays() {
  const Context &context = checkDriver(Context::get(device, stream()));
  ContextScope scope(context);
  for (auto [leaf, argument] : llvm::zip(leaves, arguments)) {
    if (!leaf.onHost || argument.storageBegin == argument.storageEnd)
      continue;
    slot = leaf.slot;
    int64_t address = checkDriver(context.device.driver.locate(argument.bits)).deviceAddress;
    if (!address)
      reject("is in pageable host memory, which the GPU cannot reach, but " +
             signature.describe(deviceSlot) + " is on a GPU");
    if (address != argument.bits)
      argument = {address};
  }
}

static const Binding binding([](py::module_ &) {
  u1 = ScalarType::named("u1");
  i32 = ScalarType::named("i32");
  i64 = ScalarType::named("i64");
  u64 = ScalarType::named("u64");
  fp32 = ScalarType::named("fp32");
});
