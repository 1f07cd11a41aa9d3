// The stages of `@autotune` and `@heuristics`. Both read the Python object's public attributes at
// every launch, because libraries edit them.
#include "Call.h"

using namespace tegula::python;

namespace {
class WrapperStage : public Stage {
public:
  WrapperStage(py::handle owner, py::handle wrapped)
      : Stage(owner, Launchable::from(wrapped).stage->signature), next(Launchable::from(wrapped)) {
    owned.add(wrapped);
  }

protected:
  Launchable &next;
};

struct HeuristicsStage : WrapperStage {
  using WrapperStage::WrapperStage;
  py::object launch(Call &call) override;
};

struct AutotuneStage : WrapperStage {
  using WrapperStage::WrapperStage;
  py::object launch(Call &call) override;
  py::object findConfig(const Call &call) const;
};
} // namespace

static py::object getAttribute(py::handle object, PyObject *name) {
  return own(PyObject_GetAttr(object.ptr(), name));
}

py::object HeuristicsStage::launch(Call &call) {
  static PyObject *values = intern("values");
  py::dict arguments = call.named();
  for (auto [name, heuristic] : py::dict(getAttribute(owner, values))) {
    py::object value = own(PyObject_CallOneArg(heuristic.ptr(), arguments.ptr()));
    arguments[name] = value;
    call.replace(name.ptr(), value);
  }
  return next.launch(call);
}

/// `str(value.dtype)`, or null where there is no dtype.
static PyObject *getDtypeName(PyObject *value) {
  static PyObject *dtypeAttribute = intern("dtype"), *names = PyDict_New();
  if (PyLong_Check(value) || PyFloat_CheckExact(value) || value == Py_None)
    return nullptr;
  py::object dtype = py::getattr(value, dtypeAttribute, py::handle());
  if (!dtype)
    return nullptr;
  if (PyObject *name = PyDict_GetItem(names, dtype.ptr()))
    return name;
  if (PyObject *name = PyDict_SetDefault(names, dtype.ptr(), py::str(dtype).ptr()))
    return name;
  throw py::error_already_set();
}

/// The key of `Autotuner.cache`: the values of the named arguments, then every dtype.
static py::tuple computeTuningKey(const Call &call, py::handle keys) {
  llvm::SmallVector<PyObject *, 32> parts;
  for (py::handle name : keys)
    if (int slot = call.signature.find(name.ptr()); slot >= 0 && call.slots[slot])
      parts.push_back(call.slots[slot]);
  for (PyObject *value : llvm::ArrayRef(call.slots).take_front(call.signature.parameters))
    if (PyObject *name = value ? getDtypeName(value) : nullptr)
      parts.push_back(name);
  py::tuple key(parts.size());
  for (auto [index, part] : llvm::enumerate(parts))
    PyTuple_SET_ITEM(key.ptr(), index, Py_NewRef(part));
  return key;
}

/// Null where tuning has yet to happen.
py::object AutotuneStage::findConfig(const Call &call) const {
  static PyObject *configsName = intern("configs"), *keys = intern("keys"),
                  *cache = intern("cache");
  py::sequence configs = getAttribute(owner, configsName);
  if (configs.size() == 1)
    return configs[0];
  py::tuple key = computeTuningKey(call, getAttribute(owner, keys));
  return py::reinterpret_borrow<py::object>(
      PyDict_GetItem(getAttribute(owner, cache).ptr(), key.ptr()));
}

py::object AutotuneStage::launch(Call &call) {
  static PyObject *preHook = intern("pre_hook"), *kwargs = intern("kwargs"),
                  *bestConfig = intern("best_config");
  static const std::array options = {intern("num_warps"), intern("num_stages"), intern("num_ctas"),
                                     intern("maxnreg")};
  py::object config = findConfig(call);
  if (!config || !getAttribute(config, preHook).is_none())
    return Launchable::from(owner).run(call);
  if (PyObject_GenericSetAttr(owner.ptr(), bestConfig, config.ptr()))
    throw py::error_already_set();
  for (auto [name, value] : py::dict(getAttribute(config, kwargs)))
    call.bind(name.ptr(), call.kept.emplace_back(py::reinterpret_borrow<py::object>(value)).ptr());
  for (PyObject *name : options)
    if (py::object value = getAttribute(config, name);
        !value.is_none() && !call.slots[signature->find(name)])
      call.replace(name, value);
  return next.launch(call);
}

/// Gives `wrapper` a stage if the kernel that it wraps has one, and says whether it did.
template <typename StageType>
static bool attach(py::handle wrapper, py::handle wrapped) {
  const Launchable &inner = Launchable::from(wrapped);
  if (inner.stage && inner.direct)
    Launchable::from(wrapper).attach(std::make_unique<StageType>(wrapper, wrapped));
  return inner.stage && inner.direct;
}

static const Binding binding([](py::module_ &module) {
  module.def("attach_heuristics", attach<HeuristicsStage>);
  module.def("attach_autotuner", attach<AutotuneStage>);
});
