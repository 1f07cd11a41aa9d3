// The stage of `@jit`: from a bound call to a specialization, to its preferred variant, and to the
// launch. Python handles a miss, in `tegula.runtime.jit` and `tegula.runtime.variants`.
#include "Synchronization.h"

#include "tegula/Runtime/LoadedKernel.h"

#include "llvm/ADT/IntrusiveRefCntPtr.h"

using namespace tegula;
using namespace tegula::python;

namespace {
/// A variant as loaded for the launches of one context and one Triton key.
struct Variant {
  const Context *context;
  uint64_t tritonKey;
  LoadedKernel kernel;
  py::handle compiled;
  uint64_t planVersion = 0;
  bool ignoresHints = false; ///< No better variant will be compiled, so any valid one will do.
};

/// A variant that the tuner times in place of the one that a launch would get.
struct TrialVariant {
  py::object compiled;
  std::optional<Variant> loaded;
};

/// What is known about one key. The Python objects belong to `specialization`.
struct Entry : llvm::RefCountedBase<Entry> {
  std::vector<uint64_t> key;
  py::handle specialization;
  bool foldOnes = false;   ///< The kernel compiles only with its 1s as constexprs.
  bool isOutdated = false; ///< Another entry has replaced it, so its objects may be gone.
  py::handle watches;
  std::vector<bool> written;
  std::vector<uint8_t> keyMasks;
  std::vector<Variant> variants;
  uint64_t planEpoch = 0;
};
using EntryRef = llvm::IntrusiveRefCntPtr<Entry>;

/// A call that is resolved except for its variant.
struct Resolved {
  const Encoding &encoding;
  Grid grid;
  EntryRef entry;
  py::object specialization;
};

class KernelStage : public Stage {
public:
  KernelStage(py::handle owner, std::shared_ptr<const Signature> signature,
              const py::list &declared);

  py::object launch(Call &call) override;
  /// (specialization, arguments, grid, device, stream) of a launch that does not happen.
  py::object prepare(Call &call);
  /// Does what only a variant's first launch does, so that a launch after it can be timed.
  py::object load(Call &call);

private:
  template <typename Action>
  py::object resolve(Call &call, Action action);
  void applyDefaults(Call &call) const;
  EntryRef find(const Call &call, Encoding &encoding, bool foldOnes);
  EntryRef specialize(const Call &call, Encoding &encoding, bool foldOnes);
  void checkWritable(const Resolved &launch) const;

  std::vector<Declaration> declarations;
  llvm::DenseMap<llvm::ArrayRef<uint64_t>, EntryRef> entries;
  EntryRef latest;
  ConstantPool constants{owner};
  /// Whether the kernel has used `target_info`. From then on, its keys end in the capability.
  bool readsTarget = false;
};
} // namespace

/// `declared` has (is constexpr, may fold, annotation's name, (default,) or ()) for each parameter.
KernelStage::KernelStage(py::handle owner, std::shared_ptr<const Signature> signature,
                         const py::list &declared)
    : Stage(owner, std::move(signature)) {
  for (py::handle parameter : declared) {
    auto [isConstexpr, mayFold, annotation, defaults] =
        parameter.cast<std::tuple<bool, bool, std::string, py::tuple>>();
    declarations.push_back({isConstexpr, mayFold, ScalarType::named(annotation),
                            defaults.empty() ? nullptr : py::object(defaults[0]).ptr()});
  }
}

void KernelStage::applyDefaults(Call &call) const {
  for (unsigned slot = call.positional; slot < signature->parameters; ++slot) {
    if (!call.slots[slot])
      call.slots[slot] = declarations[slot].defaultValue;
    if (!call.slots[slot])
      throw py::type_error(signature->describe(slot) + " is missing");
  }
}

static Grid evaluateGrid(const Call &call) {
  auto sizes = py::reinterpret_borrow<py::object>(call.grid);
  if (!PyTuple_Check(call.grid) && PyCallable_Check(call.grid))
    sizes = own(PyObject_CallOneArg(call.grid, call.named().ptr()));
  if (PyList_Check(sizes.ptr()))
    sizes = py::tuple(sizes);
  Grid grid = {1, 1, 1};
  Py_ssize_t rank = PyTuple_Check(sizes.ptr()) ? PyTuple_GET_SIZE(sizes.ptr()) : 0;
  bool valid = rank >= 1 && rank <= 3;
  for (Py_ssize_t axis = 0; valid && axis < rank; ++axis) {
    grid[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(sizes.ptr(), axis));
    valid = llvm::isUInt<31>(grid[axis]);
  }
  if (!valid) {
    PyErr_Clear();
    raise("LaunchError", "the grid of " + call.signature.kernel + " is " +
                             std::string(py::repr(sizes)) +
                             ", but must be a tuple of one to three integers from 0 to 2**31 - 1");
  }
  return grid;
}

static py::list convertArguments(const Encoding &encoding) {
  return py::cast(std::vector(encoding.arguments.begin(), encoding.arguments.end()));
}

EntryRef KernelStage::specialize(const Call &call, Encoding &encoding, bool foldOnes) {
  py::list types;
  for (const Encoding::Leaf &leaf : encoding.leaves)
    types.append(py::handle(leaf.type));
  py::object specialization =
      owner.attr("_specialize")(call.named(), types, foldOnes, encoding.device);
  if (py::object capability = specialization.attr("capability"); !capability.is_none()) {
    readsTarget = true;
    encoding.setCapability(capability.cast<uint64_t>());
  }

  // A watch has failed, but the code is the same, so the loaded variants stay.
  py::object watches = specialization.attr("watches");
  if (EntryRef previous = entries.lookup(encoding.key)) {
    auto existing = py::reinterpret_borrow<py::object>(previous->specialization);
    if (specialization.attr("has_same_code")(existing).cast<bool>() && !previous->isOutdated) {
      previous->watches = watches;
      existing.attr("watches") = watches;
      return latest = previous;
    }
  }

  auto entry = llvm::makeIntrusiveRefCnt<Entry>();
  entry->key.assign(encoding.key.begin(), encoding.key.end());
  entry->specialization = specialization;
  entry->foldOnes = specialization.attr("needs_folding").cast<bool>();
  entry->watches = watches;
  entry->written = specialization.attr("written").cast<std::vector<bool>>();
  entry->keyMasks = specialization.attr("key_masks").cast<std::vector<uint8_t>>();
  if (!entry->foldOnes && entry->written.size() != encoding.leaves.size())
    raise("CompilerFault", "the launcher and the front end disagree on the kernel's arguments");

  owned.add(specialization);
  EntryRef outdated = entries.lookup(entry->key);
  entries.erase(entry->key);
  latest = entries[entry->key] = entry;
  if (outdated) {
    outdated->isOutdated = true;
    PySet_Discard(owned.ptr(), outdated->specialization.ptr());
  }
  return entry;
}

EntryRef KernelStage::find(const Call &call, Encoding &encoding, bool foldOnes) {
  if (readsTarget)
    encoding.setCapability(owner.attr("_get_capability")(encoding.device).cast<uint64_t>());
  llvm::ArrayRef<uint64_t> key = encoding.key;
  if (!latest || !key.equals(latest->key))
    latest = entries.lookup(key);
  if (EntryRef entry = latest; entry && checkWatches(entry->watches) && !entry->isOutdated)
    return entry;
  return specialize(call, encoding, foldOnes);
}

template <typename Action>
py::object KernelStage::resolve(Call &call, Action action) {
  applyDefaults(call);
  Grid grid = evaluateGrid(call);
  for (bool foldOnes = false;; foldOnes = true) {
    Encoding encoding(call, declarations, constants, foldOnes);
    EntryRef entry = find(call, encoding, foldOnes);
    if (entry->foldOnes)
      continue;
    auto specialization = py::reinterpret_borrow<py::object>(entry->specialization);
    return action(Resolved{encoding, grid, std::move(entry), std::move(specialization)});
  }
}

void KernelStage::checkWritable(const Resolved &launch) const {
  for (auto [leaf, written] : llvm::zip(launch.encoding.leaves, launch.entry->written))
    if (leaf.readOnly && written)
      raise("LaunchError",
            signature->describe(leaf.slot) +
                " is read-only, or exports a copy of itself, but the kernel writes it");
}

/// A hash of what Triton specializes on: whether each argument is a multiple of 16 (bit 0 of its
/// mask), and whether it is 1 (bit 1). A collision affects only which valid variant is launched.
static uint64_t computeTritonKey(llvm::ArrayRef<Argument> arguments,
                                 llvm::ArrayRef<uint8_t> keyMasks) {
  uint64_t key = 0;
  for (auto [argument, mask] : llvm::zip(arguments, keyMasks)) {
    unsigned facts = (argument.bits % tritonDivisor == 0 ? 1 : 0) | (argument.bits == 1 ? 2 : 0);
    key = 3 * key + (facts & mask);
  }
  return key;
}

static uint64_t getPlanVersion(py::handle compiled) {
  return compiled.attr("plan_version").cast<uint64_t>();
}

static void updateLoadedPlan(Variant &variant) {
  uint64_t version = getPlanVersion(variant.compiled);
  if (std::exchange(variant.planVersion, version) == version)
    return;
  variant.kernel.setPlan(variant.compiled.attr("plan").cast<LaunchPlan>());
  variant.ignoresHints = false; // Another variant may have taken over some of its launches.
}

/// Advances when Python changes the hints of a variant that may be loaded. The GIL protects it.
static uint64_t planEpoch = 0;

static Variant loadVariant(py::handle compiled, Context &context, uint64_t tritonKey,
                           CUstream stream) {
  uint64_t planVersion = getPlanVersion(compiled);
  auto plan = compiled.attr("plan").cast<LaunchPlan>();
  auto cubin = compiled.attr("cubin").cast<std::string>();
  py::gil_scoped_release released; // Loading may wait for running kernels.
  LoadedKernel kernel = checkDriver(LoadedKernel::load(context, std::move(plan), cubin, stream));
  return {&context, tritonKey, std::move(kernel), compiled, planVersion};
}

static Variant &findOrLoadVariant(Entry &entry, py::handle compiled, Context &context,
                                  uint64_t tritonKey, CUstream stream) {
  auto found = llvm::find_if(entry.variants, [&](const Variant &variant) {
    return variant.context == &context && variant.tritonKey == tritonKey &&
           variant.compiled.is(compiled);
  });
  Variant &variant =
      found != entry.variants.end()
          ? *found
          : entry.variants.emplace_back(loadVariant(compiled, context, tritonKey, stream));
  updateLoadedPlan(variant);
  return variant;
}

/// Has Python choose the variant. It may be one that is only valid, while a better one compiles.
static Variant &requestVariant(const Resolved &launch, Context &context, uint64_t tritonKey,
                               CUstream stream) {
  const Encoding &encoding = launch.encoding;
  py::object compiled =
      launch.specialization.attr("variant_on")(encoding.device, reinterpret_cast<uintptr_t>(stream),
                                               convertArguments(encoding), launch.grid);
  bool ignoresHints = compiled.attr("variant_set").attr("ignores_hints")(tritonKey).cast<bool>();
  Variant &variant = findOrLoadVariant(*launch.entry, compiled, context, tritonKey, stream);
  variant.ignoresHints = ignoresHints;
  if (variant.kernel.match(encoding.arguments, launch.grid) == Match::Invalid)
    raise("CompilerFault", "a variant rejects the launch that it was compiled for");
  return variant;
}

/// The `TrialVariant` for launches on this thread, if set.
static thread_local py::handle trialVariant;

/// Null unless the trial variant belongs to this specialization and is valid for this launch.
static Variant *findTrialVariant(const Resolved &launch, Context &context, CUstream stream) {
  auto &[compiled, loaded] = trialVariant.cast<TrialVariant &>();
  if (!compiled.attr("specialization").attr("variants").is(launch.specialization.attr("variants")))
    return nullptr;
  if (!loaded || loaded->context != &context)
    loaded = loadVariant(compiled, context, 0, stream);
  Match match = loaded->kernel.match(launch.encoding.arguments, launch.grid);
  return match == Match::Invalid ? nullptr : &*loaded;
}

static Variant &findVariant(const Resolved &launch, Context &context, CUstream stream) {
  if (Variant *trial = trialVariant ? findTrialVariant(launch, context, stream) : nullptr)
    return *trial;
  if (std::exchange(launch.entry->planEpoch, planEpoch) != planEpoch)
    llvm::for_each(launch.entry->variants, updateLoadedPlan);
  uint64_t tritonKey = computeTritonKey(launch.encoding.arguments, launch.entry->keyMasks);
  Variant *valid = nullptr;
  for (Variant &variant : launch.entry->variants) {
    if (variant.context != &context || variant.tritonKey != tritonKey)
      continue;
    Match match = variant.kernel.match(launch.encoding.arguments, launch.grid);
    if (match == Match::Preferred)
      return variant;
    if (!valid && match == Match::Valid && variant.ignoresHints)
      valid = &variant;
  }
  return valid ? *valid : requestVariant(launch, context, tritonKey, stream);
}

static py::object submitVariant(Variant &variant, CUstream stream) {
  ContextScope scope(*variant.context);
  Packet packet;
  checkDriver(variant.kernel.pack(packet, stream));
  auto compiled = py::reinterpret_borrow<py::object>(variant.compiled);
  // A full queue blocks, perhaps until another thread has launched its half of a collective.
  PyThreadState *thread = PyEval_SaveThread();
  llvm::Error error = packet.submit();
  PyEval_RestoreThread(thread);
  checkDriver(std::move(error));
  return compiled;
}

static Context &findContext(const Encoding &encoding, CUstream stream) {
  Context &context = checkDriver(Context::get(encoding.device, stream));
  if (context.device.handle != encoding.device)
    raise("LaunchError", llvm::formatv("the arrays are on GPU {0}, but their stream is on GPU {1}",
                                       encoding.device, context.device.handle));
  return context;
}

/// The number of launches on GPUs so far. The GIL protects it.
static uint64_t launchCount = 0;

static py::object launchOnDevice(const Resolved &launch) {
  ++launchCount;
  CUstream stream = launch.encoding.stream();
  Context &context = findContext(launch.encoding, stream);
  synchronizeBeforeLaunch(launch.encoding, context, stream);
  py::object compiled = submitVariant(findVariant(launch, context, stream), stream);
  synchronizeAfterLaunch(launch.encoding, context, stream);
  return compiled;
}

/// Called with the specialization and the arguments before each launch on this thread, if set.
static thread_local py::handle launchChecker;

py::object KernelStage::launch(Call &call) {
  return resolve(call, [&](const Resolved &launch) {
    if (launch.encoding.anyReadOnly)
      checkWritable(launch);
    if (llvm::is_contained(launch.grid, 0))
      return launch.specialization;
    if (launchChecker)
      launchChecker(launch.specialization, convertArguments(launch.encoding));
    if (launch.encoding.device == hostDevice)
      return launch.specialization.attr("run_on_host")(convertArguments(launch.encoding),
                                                       launch.grid);
    return launchOnDevice(launch);
  });
}

py::object KernelStage::prepare(Call &call) {
  return resolve(call, [](const Resolved &launch) -> py::object {
    return py::make_tuple(launch.specialization, convertArguments(launch.encoding), launch.grid,
                          launch.encoding.device,
                          reinterpret_cast<uintptr_t>(launch.encoding.stream()));
  });
}

py::object KernelStage::load(Call &call) {
  return resolve(call, [](const Resolved &launch) -> py::object {
    if (launch.encoding.device != hostDevice && !llvm::is_contained(launch.grid, 0)) {
      CUstream stream = launch.encoding.stream();
      findVariant(launch, findContext(launch.encoding, stream), stream);
    }
    return py::none();
  });
}

/// `step` as the function (kernel, grid, args, kwargs).
static auto asFunction(py::object (KernelStage::*step)(Call &)) {
  return [step](py::handle kernel, py::handle grid, const py::tuple &args, const py::dict &kwargs) {
    auto *stage = dynamic_cast<KernelStage *>(Launchable::from(kernel).stage);
    if (!stage)
      throw py::type_error("expected a @jit function");
    Call call(*stage->signature, grid.ptr(), {PySequence_Fast_ITEMS(args.ptr()), args.size()});
    for (auto [name, value] : kwargs)
      call.bind(name.ptr(), value.ptr());
    return (stage->*step)(call);
  };
}

static const Binding binding([](py::module_ &module) {
  module.def("attach_kernel", [](py::handle kernel, std::string name, const py::list &parameters,
                                 const py::list &options, const py::list &declared) {
    auto signature = std::make_shared<Signature>(std::move(name), parameters, options);
    Launchable::from(kernel).attach(std::make_unique<KernelStage>(kernel, signature, declared));
  });
  module.def(
      "set_launch_checker", [](py::handle checker) { return exchangeHook(launchChecker, checker); },
      "Returns the previous one. The caller keeps `checker` alive until it is replaced.");
  module.def("invalidate_plans", [] { ++planEpoch; });
  py::class_<TrialVariant>(module, "TrialVariant").def(py::init<py::object>());
  module.def(
      "set_trial_variant", [](py::handle trial) { return exchangeHook(trialVariant, trial); },
      "Returns the previous one. The caller keeps `trial` alive until it is replaced.");
  module.def("get_launch_count", [] { return launchCount; });
  module.def("compute_triton_key",
             [](const std::vector<Argument> &arguments, const std::vector<uint8_t> &keyMasks) {
               return computeTritonKey(arguments, keyMasks);
             });
  module.def("launch", asFunction(&KernelStage::launch));
  module.def("load", asFunction(&KernelStage::load));
  module.def("prepare", asFunction(&KernelStage::prepare));
});
