"""Kernels on real floats, with NaN, infinities, -0.0, sentinels and tiny scales. Their results round."""

import random
from dataclasses import replace

from fuzz.arguments import Array
from fuzz.case import FIRST_PROGRAM
from fuzz.generators.rows import RowGenerator
from fuzz.generators.schedules import OverlapGenerator, PackedGenerator, PersistentGenerator, SplitGenerator
from fuzz.generators.statements import Generator
from fuzz.generators.variants import choose_variant
from fuzz.generators.writer import Tile, expand_axis

MAX_REFERENCE_PROGRAMS = 200
DISTRIBUTION_SETS = [
    ["normal"],
    ["normal"],
    ["normal", "positive"],
    ["normal", "normal", "special"],
    ["normal", "sentinels"],
    ["normal", "wide_range"],
]


class RealFloats:
    """Turns a generator of whole numbers into one of real floats, with more statements."""

    is_exact = False
    arithmetic_types = ("float32", "float32", "float32", "float16", "bfloat16")
    value_types = (*arithmetic_types, "float32", "float16", "float8e4nv")
    dot_types = ("float16", "float16", "bfloat16", "bfloat16", "float32", "float8e4nv", "float8e5")
    reduction_kinds = ("sum", "sum", "max", "min")

    def __init__(self, seed):
        super().__init__(seed)
        self.distributions, self.array_fields = self.choice(DISTRIBUTION_SETS), {}
        self.oracle = "bounds" if self.program_count <= MAX_REFERENCE_PROGRAMS else "none"
        self.change_probability = 0
        self.weights |= {
            self.emit_unary: 2,
            self.emit_division: 2,
            self.emit_scaling: 2,
            self.emit_multiply_add: 2,
            self.emit_normalization: 4,
            self.emit_scaled_dot: self.weights[self.emit_dot],
            self.emit_online_softmax: self.weights[self.emit_dot] / 4,
            self.emit_synchronization: 0,
            self.emit_thread_branch: 0,
        }

    def add_argument(self, prefix, value, other=None):
        if isinstance(value, Array) and "float" in value.dtype:
            value = replace(value, **{"distribution": self.choice(self.distributions)} | self.array_fields)
        return super().add_argument(prefix, value)

    def fit(self, tile, dtype, limit=None):
        code, source = tile.code, tile.dtype
        if source != dtype and (source.startswith("float8") or dtype.startswith("float8")):
            code, source = f"{code}.to(tl.float32)", "float32"
        if "float" in source and "float" not in dtype:
            code = f"tl.where({code} > 0, 3, -2)"
        return Tile(code if source == dtype else f"{code}.to(tl.{dtype})", tile.shape, dtype, 2)

    def build_case(self):
        case = super().build_case()
        variant = case.variant | choose_variant(self, case.options)
        if self.grid[0] == 1 or "num_programs" in case.body or self.random_bool(0.5):
            return replace(case, variant=variant)
        # Two launches share the grid, so each program has another index in a grid of another size.
        body = case.body.replace("tl.program_id(0)", f"(tl.program_id(0) + {FIRST_PROGRAM})")
        variant = self.random_choice(variant, {}) | {
            "split": self.random_choice(1, self.randrange(1, self.grid[0]))
        }
        return replace(case, body=body, arguments=case.arguments | {FIRST_PROGRAM: 0}, variant=variant)

    def choose_float_tile(self):
        tile = self.choose_tile()
        return self.fit(tile, self.choose_arithmetic_type(tile))

    def define_like(self, tile, code):
        return self.define(code, tile.shape, tile.dtype, 2)

    def make_scale(self, shape, dtype, magnitude):
        """A positive factor: a literal, an argument, or a loaded scalar, row or column."""
        form = self.random_choice("literal", "argument", "scalar", "line", "line")
        if form in ("literal", "argument"):
            value = float(f"{magnitude * self.uniform(0.3, 2):.3g}")
            return str(value) if form == "literal" else f"{self.add_argument('f', value)}.to(tl.{dtype})"
        axis, self.array_fields = self.randrange(len(shape)), {"distribution": "positive", "bound": magnitude}
        tile = self.load((shape[axis],) * (form == "line"), dtype, 2)
        self.array_fields = {}
        self.unused.discard(tile.code)
        code = self.fit(tile, dtype).code
        return expand_axis(code, axis, len(shape)) if tile.shape else code

    def apply_scales(self, tile):
        magnitude = self.random_choice(1, 0.05, 1e-4, 300, 1 if tile.dtype == "float32" else 1e-4)
        scales = [
            self.make_scale(tile.shape, tile.dtype, magnitude) for _ in range(self.random_choice(1, 2, 2, 3))
        ]
        return self.define_like(tile, " * ".join([tile.code, *scales]))

    def emit_scaling(self):
        self.apply_scales(self.choose_float_tile())

    def emit_unary(self):
        tile = self.choose_float_tile()
        function = self.random_choice("exp", "exp", "exp2", "sigmoid", "abs", "log", "log2", "sqrt", "rsqrt")
        operand = self.random_choice(tile, f"tl.abs({tile})", f"-{tile}")
        self.define_like(tile, f"tl.{function}({operand})")

    def emit_division(self):
        tile = self.choose_float_tile()
        divisor = self.fit(self.choose_operand(tile.shape, tile.dtype), tile.dtype)
        divisor = self.random_choice(
            divisor, self.make_scale(tile.shape, tile.dtype, self.random_choice(0.1, 6))
        )
        self.define(f"{tile} {self.random_choice('/', '%')} {divisor}", tile.shape, "float32", 2)

    def emit_multiply_add(self):
        """The products stay visible, so that each may have other uses than the sum."""
        a = self.choose_float_tile()
        b = self.fit(self.choose_tile_of(a.shape, a.dtype, fresh=0.6), a.dtype)
        a, b = (self.define_like(x, f"{x} * {self.make_scale(a.shape, a.dtype, 1)}") for x in (a, b))
        self.unused -= {a.code, b.code}
        return self.define_like(a, f"{a} {self.random_choice('+', '-')} {b}")

    def emit_normalization(self):
        """Uses a value together with its own maximum, which shows if it was rounded in two ways."""
        self.random_choice(self.emit_scaling, self.emit_division, self.emit_multiply_add, self.choose_tile)()
        tile = self.choose_float_tile()
        tile = self.fit(tile, self.random_choice("float32", "float32", tile.dtype))
        axis, x = self.randrange(len(tile.shape)), self.assign("v", tile)
        maximum = self.assign(
            "v", f"tl.expand_dims(tl.{self.random_choice('max', 'max', 'min')}({x}, {axis}), {axis})"
        )
        form = self.random_choice("difference", "softmax", "match", "match")
        if form == "difference":
            self.define(f"{x} - {maximum}", tile.shape, "float32", 2)
        elif form == "softmax":
            weights = self.assign("v", f"tl.exp({x} - tl.expand_dims(tl.max({x}, {axis}), {axis}))")
            self.define(
                f"{weights} / tl.expand_dims(tl.sum({weights}, {axis}), {axis})", tile.shape, "float32", 2
            )
        else:
            other = self.fit(self.choose_tile_of(tile.shape, "float32", fresh=0), "float32")
            code = f"tl.sum(tl.where({x} {self.random_choice('==', '>=')} {maximum}, {other}, 0.0), {axis})"
            self.define(code, tile.shape[:axis] + tile.shape[axis + 1 :], "float32", 2)

    def emit_scaled_dot(self):
        """A dot of quantized operands, with its scales in any float type."""
        (m, n), depth = self.choose_shape(2), self.choice(self.sizes)
        dtype = self.random_choice("int8", "int8", "int8", "float8e4nv")
        a, b = (self.load(shape, dtype, 30) for shape in ((m, depth), (depth, n)))
        self.unused -= {a.code, b.code}
        result_type = self.random_choice("float16", "float16", "bfloat16", "float32")
        code = f"tl.dot({self.fit(a, dtype)}, {self.fit(b, dtype)}).to(tl.{result_type})"
        self.apply_scales(Tile(code, (m, n), result_type, 2))

    def emit_online_softmax(self):
        if len(self.scopes) > 2:
            return
        dtype = self.random_choice("float16", "bfloat16")
        (rows, width), depth = self.choose_shape(2, scale=2), min(self.choice(self.sizes), 64)
        queries = self.fit(self.choose_tile_of((rows, depth), dtype, fresh=0.8), dtype)
        maximum = self.assign(
            "maximum", f"tl.full(({rows},), {self.random_choice('-math.inf', -1e30)}, tl.float32)"
        )
        total = self.assign("total", f"tl.zeros(({rows},), tl.float32)")
        output = self.assign("total", f"tl.zeros({(rows, depth)}, tl.float32)")
        exp = self.random_choice("tl.exp", "tl.exp2")
        with self.open_loop():
            keys = self.fit(self.choose_tile_of((depth, width), dtype, fresh=0.9), dtype)
            code = f"tl.dot({queries}, {keys}) * {self.make_scale((rows, width), 'float32', 0.05)}"
            scores = self.define(code, (rows, width), "float32", 2)
            if self.random_bool(0.5):
                scores = self.apply_mask(scores, self.random_choice("-math.inf", -1e30, -1e6))
            self.emit_statements(self.random_choice(0, 0, 0, 1))
            new_maximum = self.assign("maximum", f"tl.maximum({maximum}, tl.max({scores}, 1))")
            weights = self.assign("v", f"{exp}({scores} - {new_maximum}[:, None])")
            factor = self.assign("v", f"{exp}({maximum} - {new_maximum})")
            self.emit(f"{total} = {total} * {factor} + tl.sum({weights}, 1)")
            values = self.fit(self.load((width, depth), dtype, 2), dtype)
            self.emit(f"{output} = tl.dot({weights}.to(tl.{dtype}), {values}, {output} * {factor}[:, None])")
            self.emit(f"{maximum} = {new_maximum}")
        self.define(f"{output} / {total}[:, None]", (rows, depth), "float32", 2)


class RealGenerator(RealFloats, Generator):
    max_elements = 2048
    edge_case_probabilities = (0, 0, 0, 0.1)

    def emit_program(self):
        self.emit_statements(self.randint(1, 3))


class RealRowGenerator(RealFloats, RowGenerator):
    pass


class RealPackedGenerator(RealFloats, PackedGenerator):
    pass


class RealSplitGenerator(RealFloats, SplitGenerator):
    pass


class RealPersistentGenerator(RealFloats, PersistentGenerator):
    pass


class RealOverlapGenerator(RealFloats, OverlapGenerator):
    def emit_program(self):
        self.random_choice(self.emit_online_softmax, super().emit_program)()


def make_real_schedule_generator(seed):
    generators = RealPackedGenerator, RealSplitGenerator, RealPersistentGenerator, RealOverlapGenerator
    return random.Random(f"schedule {seed}").choices(generators, [2, 2, 1, 5])[0](seed)
