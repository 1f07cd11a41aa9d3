"""A launch never runs a kernel that was compiled from an earlier value of some Python state."""

import collections
import contextvars
import dataclasses
import enum
import functools
import gc
import math
import operator
import os
import sys
import types
import weakref
from unittest import mock

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.runtime import specialization

FACTOR = 2.0
WRAPPED = tl.constexpr(2.0)
SETTINGS = {"scale": 2.0, "nested": {"scales": [1.0, 2.0]}, "step": 0}
ORDERED = collections.OrderedDict(scale=2.0)
SCALES = [2.0]
ENABLED = {"a", "b"}
ARRAY = np.full(1, 2.0)
MODULE = types.ModuleType("settings")
MODULE.scale = 2.0
VARIABLE = contextvars.ContextVar("scale", default=2.0)
ENVIRONMENT_NAME = "TEST_SPECIALIZATION_SCALE"


class Base:
    scale = 2.0

    def get_scale(self):
        return self.scale

    @classmethod
    def get_class_scale(cls):
        return cls.scale

    @property
    def scales(self):
        return [self.scale]

    def __rmul__(self, value):
        return value * self.scale


class Options(Base):
    pass


class Slotted:
    __slots__ = ("scale",)


@tl.aggregate
class Record:
    value: tl.tensor
    scale = 2.0

    def scale_value(self):
        return self.value * FACTOR

    @property
    def scaled_value(self):
        return self.value * FACTOR


@dataclasses.dataclass
class Scaler:
    scale: float = 2.0

    def __call__(self, value):
        return value * self.scale


OPTIONS, SLOTTED, DATACLASS = Options(), Slotted(), Scaler()
SLOTTED.scale = 2.0


def scale_by_global(value):
    return value * FACTOR


def scale_by_default(value, scale=2.0, *, keyword_scale=1.0):
    return value * scale * keyword_scale


def scale_by_options(value, options):
    return value * options.get_scale()


def scale_indirectly(value):
    return [scale_by_global(each) for each in (value,)][0]  # noqa: RUF015


def scale_by_environment(value):
    return value * float(os.environ.get(ENVIRONMENT_NAME, 2))


def make_scaler(scale):
    return lambda value: value * scale


scale_by_closure = make_scaler(2.0)
scale_by_partial = functools.partial(scale_by_options, options=OPTIONS)


@tegula.constexpr_function
def get_setting(name):
    return SETTINGS[name]


@tegula.constexpr_function
def get_attribute(name):
    return getattr(Options, name)


@tegula.constexpr_function
def get_imported_factor():
    import test_specialization

    return test_specialization.FACTOR


@tegula.jit
def scale_by_list_default(value, scales=SCALES):
    return value * scales[0]


def set_global(name, value):
    return mock.patch.dict(globals(), {name: value})


class Patch:
    """Replaces an item of a sequence, or an attribute that `mock.patch` would try to delete."""

    def __init__(self, owner, key, value=3.0):
        read, write = (getattr, setattr) if isinstance(key, str) else (operator.getitem, operator.setitem)
        self.write, self.original, self.value = functools.partial(write, owner, key), read(owner, key), value

    def __enter__(self):
        self.write(self.value)

    def __exit__(self, *_):
        self.write(self.original)


CHANGE_FACTOR = set_global("FACTOR", 3.0)
CHANGE_SETTING = mock.patch.dict(SETTINGS, scale=3.0)
CHANGE_BASE = mock.patch.object(Base, "scale", 3.0)
CHANGE_SUBCLASS = mock.patch.object(Options, "scale", 3.0)
CHANGE_INSTANCE = mock.patch.object(OPTIONS, "scale", 3.0)
CHANGE_ENVIRONMENT = mock.patch.dict(os.environ, {ENVIRONMENT_NAME: "3"})

# Each expression is 2, and 3 under its patch.
CASES = [
    ("FACTOR", CHANGE_FACTOR),
    ("WRAPPED", mock.patch.object(WRAPPED, "value", 3.0)),
    ("SETTINGS['scale']", CHANGE_SETTING),
    ("SETTINGS.get('scale')", CHANGE_SETTING),
    ("SETTINGS.get('new', 2)", mock.patch.dict(SETTINGS, new=3)),
    ("2 + ('new' in SETTINGS)", mock.patch.dict(SETTINGS, new=3)),
    ("SETTINGS['nested']['scales'][1]", Patch(SETTINGS["nested"]["scales"], 1)),
    ("[value for value in ORDERED.values()][0]", mock.patch.dict(ORDERED, scale=3.0)),
    ("scale_by_default(one, **ORDERED)", mock.patch.dict(ORDERED, scale=3.0)),
    ("SCALES[0]", Patch(SCALES, 0)),
    ("scale_by_list_default(one)", Patch(SCALES, 0)),
    ("len(ENABLED)", set_global("ENABLED", {1, 2, 3})),
    ("ARRAY[0]", Patch(ARRAY, 0)),
    ("[value for value in ARRAY][0]", Patch(ARRAY, 0)),
    ("MODULE.scale", mock.patch.object(MODULE, "scale", 3.0)),
    ("Options.scale", CHANGE_BASE),
    ("Options.scale", CHANGE_SUBCLASS),
    ("Options.get_class_scale()", CHANGE_SUBCLASS),
    ("OPTIONS.scale", CHANGE_INSTANCE),
    ("OPTIONS.scales[0]", CHANGE_BASE),
    ("OPTIONS.get_scale()", CHANGE_INSTANCE),
    ("OPTIONS.get_scale()", mock.patch.object(Options, "get_scale", lambda self: 3.0)),
    ("1 * OPTIONS", CHANGE_BASE),
    ("getattr(OPTIONS, 'new', 2)", mock.patch.object(Base, "new", 3, create=True)),
    ("SLOTTED.scale", mock.patch.object(SLOTTED, "scale", 3.0)),
    ("getattr(SLOTTED, 'scale')", mock.patch.object(SLOTTED, "scale", 3.0)),
    ("argument.scale", CHANGE_BASE),
    ("argument.scale", CHANGE_INSTANCE),
    ("Record(one).scale", mock.patch.object(Record, "scale", 3.0)),
    ("Record(one).scale_value()", CHANGE_FACTOR),
    ("Record(one).scaled_value", CHANGE_FACTOR),
    ("scale_by_global(one)", CHANGE_FACTOR),
    ("scale_by_global(one)", Patch(scale_by_global, "__code__", (lambda x: x * 3).__code__)),
    ("scale_indirectly(one)", CHANGE_FACTOR),
    ("tl.map_elementwise(scale_by_global, one)", CHANGE_FACTOR),
    ("scale_by_default(one)", mock.patch.object(scale_by_default, "__defaults__", (3.0,))),
    ("scale_by_default(one)", mock.patch.dict(scale_by_default.__kwdefaults__, keyword_scale=1.5)),
    ("scale_by_closure(one)", Patch(scale_by_closure.__closure__[0], "cell_contents")),
    ("scale_by_options(one, argument)", CHANGE_SUBCLASS),
    ("scale_by_partial(one)", CHANGE_INSTANCE),
    ("get_setting('scale')", CHANGE_SETTING),
    ("get_attribute('scale')", CHANGE_BASE),
    ("get_imported_factor()", CHANGE_FACTOR),
    ("float(os.getenv(ENVIRONMENT_NAME, 2))", CHANGE_ENVIRONMENT),
    ("scale_by_environment(1)", CHANGE_ENVIRONMENT),
    ("float('{0.scale}'.format(Options))", CHANGE_BASE),
    ("DATACLASS(one)", mock.patch.object(DATACLASS, "scale", 3.0)),
    ("min(2, 3)", set_global("min", max)),
]


def make_kernel(expression):
    namespace = {}
    source = f"""
@tegula.jit
def store_expression(Target, argument: tl.constexpr):
    one = tl.load(Target + 1)
    tl.store(Target, {expression})
"""
    exec(source, globals(), namespace)
    return namespace["store_expression"]


def launch(kernel, argument=OPTIONS):
    target = np.array([0, 1], np.float32)
    kernel[(1,)](target, argument)
    return target[0]


@pytest.fixture
def front_end():
    with mock.patch.object(specialization, "build_tile_ir", wraps=specialization.build_tile_ir) as spy:
        yield spy


@pytest.mark.parametrize(("expression", "patch"), CASES, ids=[expression for expression, _ in CASES])
def test_changed_state_recompiles_once(front_end, monkeypatch, expression, patch):
    monkeypatch.setitem(sys.modules, "test_specialization", sys.modules[__name__])
    kernel = make_kernel(expression)
    assert [launch(kernel), launch(kernel)] == [2, 2]
    with patch:
        assert [launch(kernel), launch(kernel)] == [3, 3]
    assert launch(kernel) == 2
    assert front_end.call_count == 3


def test_changed_state_reaches_compiled_code(backend):
    kernel, target = make_kernel("scale_by_global(one) + SETTINGS['scale']"), np.ones(2, np.float32)
    backend.launch(kernel, (1,), target, None)
    assert target[0] == 4
    with CHANGE_FACTOR, CHANGE_SETTING:
        backend.launch(kernel, (1,), target, None)
    assert target[0] == 6


@pytest.mark.parametrize("expression", ["VARIABLE.get()", "scale_by_environment(one)"])
def test_state_in_native_code(expression):
    kernel, context = make_kernel(expression), contextvars.copy_context()
    context.run(VARIABLE.set, 3.0)
    assert launch(kernel) == 2
    with CHANGE_ENVIRONMENT:
        assert context.run(launch, kernel) == 3


def test_replaced_source_of_a_callee():
    @tegula.jit
    def get_value():
        return 2

    kernel = make_kernel("argument()")
    assert launch(kernel, get_value) == 2
    get_value.src = get_value.src.replace("2", "3")
    assert launch(kernel, get_value) == 3


def test_variants_are_kept_if_the_code_is_the_same():
    kernel, target = make_kernel("FACTOR > 0"), np.ones(2, np.float32)
    first = kernel.warmup(target, None)
    with CHANGE_FACTOR:
        assert kernel.warmup(target, None) is first


CALLS = []


@tegula.constexpr_function
def get_logged_scale():
    CALLS.append(1)
    return math.sqrt(SETTINGS["scale"] * Options.scale)


@pytest.mark.parametrize("expression", ["SETTINGS['scale']", "argument.scale", "get_logged_scale()"])
def test_unrelated_state_does_not_recompile(front_end, expression):
    kernel = make_kernel(expression)
    for step in range(3):
        with mock.patch.dict(SETTINGS, step=step), mock.patch.object(OPTIONS, "step", step, create=True):
            CALLS.clear()
            assert launch(kernel) == 2
    assert front_end.call_count == 1


@dataclasses.dataclass(frozen=True)
class Frozen:
    scale: object = dataclasses.field(compare=False)


@dataclasses.dataclass(unsafe_hash=True)
class Mutable:
    scale: object = dataclasses.field(repr=False)


class Mode(enum.Enum):
    FAST = 1


Pair = collections.namedtuple("Pair", "scale mode", defaults=[Mode.FAST])


@pytest.mark.parametrize("make_argument", [Frozen, Mutable, Pair])
def test_equal_arguments_with_different_state(front_end, make_argument):
    kernel = make_kernel("len(str(argument.scale))")
    scales = [1, 1.0, True, 0.0, -0.0, np.float32(0), np.float32(-0.0), 10]
    for scale in scales * 2:
        assert launch(kernel, make_argument(scale)) == len(str(scale))
    assert front_end.call_count == len(scales)


@pytest.mark.parametrize("make_argument", [Frozen, Mutable, Pair])
def test_mutated_argument_does_not_replace_an_equal_one(make_argument):
    kernel = make_kernel("argument.scale[0]")
    first, second = make_argument([2]), make_argument([2])
    assert launch(kernel, first) == 2
    first.scale[0] = 3
    assert [launch(kernel, each) for each in (first, second, first)] == [3, 2, 3]


def test_array_argument_whose_repr_is_abbreviated():
    kernel, table = make_kernel("argument[5000]"), np.zeros(10000)
    for table[5000] in (1, 2):
        assert launch(kernel, table.copy()) == table[5000]


def test_constants_are_freed_with_their_kernel():
    kernel, options = make_kernel("argument.scale"), Options()
    assert launch(kernel, options) == 2
    reference = weakref.ref(options)
    del kernel, options
    gc.collect()
    assert reference() is None


@tegula.constexpr_function
def get_architecture():
    return tegula.runtime.driver.active.get_current_target().arch


@tegula.jit
def store_capability(Target):
    tl.store(Target, tl.target_info.current_target().arch)
    tl.store(Target + 1, tl.target_info.cuda_capability_geq(8, 9))
    tl.store(Target + 2, get_architecture())


@pytest.mark.backends("sm_80", "sm_89", "sm_90", "gpu_as_80")
def test_target_info_describes_the_launch_target(backend):
    target, capability = np.zeros(3, np.int32), int((backend.simulate or backend.target)[3:])
    backend.launch(store_capability, (1,), target)
    assert target.tolist() == [capability, capability >= 89, capability]


@tegula.jit
def require_capability(Target, CAPABILITY: tl.constexpr):
    tl.static_assert(tl.target_info.current_target().arch == CAPABILITY)
    tl.store(Target, CAPABILITY)


def test_target_info_describes_the_warmup_target():
    for capability in (80, 90, 86):
        assert (
            require_capability.warmup(tl.int32, capability, target=capability).target.capability == capability
        )
        source = tegula.ASTSource(require_capability, {"Target": "*i32"}, {"CAPABILITY": capability})
        assert tegula.compile(source, target=capability).target.capability == capability
    with pytest.raises(tegula.CompilationError, match="static assertion"):
        require_capability.warmup(tl.int32, 80, target="sm_90")


def test_prepared_launch_is_compiled_for_another_target():
    prepared = store_capability.prepare((1,), (tl.int32,), {})
    assert "arith.constant 86" in prepared.compile("sm_86").asm["tile"]
    assert "arith.constant 90" in prepared.compile("sm_90").asm["tile"]
