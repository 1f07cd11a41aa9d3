// Binds the arguments of `kernel[grid](...)`. Written against Python's C API, because pybind11's
// dispatch alone would cost more than the rest of the launch.
#include "Call.h"

#include <structmember.h>

using namespace tegula::python;

Signature::Signature(std::string kernel, const py::list &parameters, const py::list &options)
    : kernel(std::move(kernel)), parameters(parameters.size()) {
  for (py::handle name : parameters + options) {
    py::object interned = own(intern(name.cast<std::string>().c_str()));
    if (slots.try_emplace(interned.ptr(), names.size()).second)
      names.push_back(interned);
  }
}

int Signature::find(PyObject *name) const {
  if (auto known = slots.find(name); known != slots.end())
    return static_cast<int>(known->second);
  auto equal =
      llvm::find_if(names, [&](const py::object &known) { return known.equal(py::handle(name)); });
  return equal == names.end() ? -1 : static_cast<int>(equal - names.begin());
}

std::string Signature::describe(unsigned slot) const {
  return "argument '" + names[slot].cast<std::string>() + "' of " + kernel;
}

Call::Call(const Signature &signature, PyObject *grid, llvm::ArrayRef<PyObject *> arguments)
    : signature(signature), grid(grid), positional(arguments.size()),
      slots(signature.names.size()) {
  if (positional > signature.parameters)
    throw py::type_error(llvm::formatv("{0} takes {1} arguments, but {2} were given",
                                       signature.kernel, signature.parameters, positional));
  llvm::copy(arguments, slots.begin());
}

static unsigned findSlot(const Signature &signature, PyObject *name) {
  int slot = signature.find(name);
  if (slot < 0)
    throw py::key_error(signature.kernel + " has no parameter or launch option named " +
                        std::string(py::str(name)));
  return slot;
}

void Call::bind(PyObject *name, PyObject *value) {
  unsigned slot = findSlot(signature, name);
  if (slots[slot])
    throw py::type_error(signature.describe(slot) + " was given twice");
  slots[slot] = value;
}

void Call::replace(PyObject *name, const py::object &value) {
  slots[findSlot(signature, name)] = kept.emplace_back(value).ptr();
}

py::dict Call::named(unsigned first) const {
  py::dict result;
  for (unsigned slot = first; slot < slots.size(); ++slot)
    if (slots[slot] && PyDict_SetItem(result.ptr(), signature.names[slot].ptr(), slots[slot]))
      throw py::error_already_set();
  return result;
}

static py::object callRun(py::handle self, py::handle grid, llvm::ArrayRef<PyObject *> positional,
                          const py::dict &keywords) {
  py::tuple arguments(positional.size());
  for (auto [index, value] : llvm::enumerate(positional))
    arguments[index] = py::handle(value);
  return self.attr("run")(*arguments, py::arg("grid") = grid, py::arg("warmup") = false,
                          **keywords);
}

py::object Launchable::run(const Call &call) {
  return callRun(&base, call.grid, llvm::ArrayRef(call.slots).take_front(call.positional),
                 call.named(call.positional));
}

/// Set while a hook has to see launches, which only `run` provides for.
static bool hasLaunchHooks = false;

static PyObject *findRunMethod(PyObject *object) {
  static PyObject *const name = intern("run");
  return _PyType_Lookup(Py_TYPE(object), name);
}

bool Launchable::mayBypassRun() {
  return direct && stage && !hasLaunchHooks && findRunMethod(&base) == originalRun;
}

py::object Launchable::launch(Call &call) {
  return mayBypassRun() ? stage->launch(call) : run(call);
}

void Launchable::attach(std::unique_ptr<Stage> newStage) {
  if (stage)
    throw py::type_error("a kernel cannot be initialised twice");
  stage = newStage.release();
  originalRun = findRunMethod(&base);
  if (originalRun)
    stage->owned.add(originalRun);
}

static py::object launch(Launchable &self, PyObject *grid, llvm::ArrayRef<PyObject *> positional,
                         llvm::ArrayRef<PyObject *> names) {
  llvm::ArrayRef<PyObject *> values(positional.end(), names.size());
  if (self.mayBypassRun()) {
    Call call(*self.stage->signature, grid, positional);
    for (auto [name, value] : llvm::zip(names, values))
      call.bind(name, value);
    return self.stage->launch(call);
  }
  py::dict keywords;
  for (auto [name, value] : llvm::zip(names, values))
    keywords[name] = py::handle(value);
  return callRun(&self.base, grid, positional, keywords);
}

/// While PyTorch traces a function that launches kernels, this is called in place of each launch,
/// as `launchTracer((kernel, grid), *args, **kwargs)`.
static thread_local py::handle launchTracer;

/// `bound` is the pair (kernel, grid).
static PyObject *callBound(PyObject *bound, PyObject *const *arguments, Py_ssize_t count,
                           PyObject *keywords) {
  try {
    if (launchTracer)
      return PyObject_Vectorcall(own(PyMethod_New(launchTracer.ptr(), bound)).ptr(), arguments,
                                 count, keywords);
    llvm::ArrayRef<PyObject *> names;
    if (keywords)
      names = {PySequence_Fast_ITEMS(keywords), static_cast<size_t>(PyTuple_GET_SIZE(keywords))};
    auto &self = *reinterpret_cast<Launchable *>(PyTuple_GET_ITEM(bound, 0));
    return launch(self, PyTuple_GET_ITEM(bound, 1), {arguments, arguments + count}, names)
        .release()
        .ptr();
  } catch (const std::exception &) {
    py::detail::try_translate_exceptions();
    return nullptr;
  }
}

static PyObject *subscript(PyObject *self, PyObject *grid) {
  static PyMethodDef method = {
      "launch", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(callBound)),
      METH_FASTCALL | METH_KEYWORDS, "Launches the kernel on the grid that it was indexed with."};
  auto bound = py::reinterpret_steal<py::object>(PyTuple_Pack(2, self, grid));
  return bound ? PyCFunction_New(&method, bound.ptr()) : nullptr;
}

static int traverse(PyObject *self, visitproc visit, void *arg) {
  if (Stage *stage = reinterpret_cast<Launchable *>(self)->stage)
    Py_VISIT(stage->owned.ptr());
  Py_VISIT(Py_TYPE(self));
  return 0;
}

static int clear(PyObject *self) {
  delete std::exchange(reinterpret_cast<Launchable *>(self)->stage, nullptr);
  return 0;
}

static void deallocate(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  clear(self);
  type->tp_free(self);
  Py_DECREF(type);
}

static py::handle getLaunchableType() {
  static std::array<PyMemberDef, 2> members = {{{"_direct", T_BOOL, offsetof(Launchable, direct)}}};
  static std::array<PyType_Slot, 6> slots = {
      {{Py_mp_subscript, reinterpret_cast<void *>(subscript)},
       {Py_tp_traverse, reinterpret_cast<void *>(traverse)},
       {Py_tp_clear, reinterpret_cast<void *>(clear)},
       {Py_tp_dealloc, reinterpret_cast<void *>(deallocate)},
       {Py_tp_members, members.data()}}};
  static PyType_Spec spec = {"tegula._C.Launchable", sizeof(Launchable), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
                             slots.data()};
  static py::handle type = own(PyType_FromSpec(&spec)).release();
  return type;
}

Launchable &Launchable::from(py::handle object) {
  if (!py::isinstance(object, getLaunchableType()))
    throw py::type_error("expected a kernel, not " + std::string(py::repr(object)));
  return *reinterpret_cast<Launchable *>(object.ptr());
}

static const Binding binding([](py::module_ &module) {
  module.attr("Launchable") = getLaunchableType();
  module.def("set_has_launch_hooks", [](bool value) { hasLaunchHooks = value; });
  module.def(
      "set_launch_tracer", [](py::handle tracer) { return exchangeHook(launchTracer, tracer); },
      "Returns the previous one. The caller keeps `tracer` alive until it is replaced.");
});
