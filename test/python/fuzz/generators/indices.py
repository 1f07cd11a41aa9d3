"""Kernels whose addresses and masks are random arithmetic, which goes negative and, in 8 bits, wraps."""

from fuzz.arguments import Array
from fuzz.generators.statements import Generator
from fuzz.generators.writer import Tile, expand_axis

MAX_OFFSET = 8192
"""No offset is further than this from zero."""


class IndexGenerator(Generator):
    edge_case_probabilities = (0,)

    def emit_program(self):
        for _ in range(3):
            shape = self.random_choice((64,), (256,), (24,), (16, 32), (8, 64))
            dtype = self.random_choice("int8", "float16", "int32")
            source = self.add_argument("X", Array(dtype, (2 * MAX_OFFSET + 1,), (1,), 99))
            index = self.make_term(shape, self.randint(1, 4))
            mask = (
                " & ".join(self.make_comparison(shape, index, 2) for _ in range(self.randint(0, 3))) or True
            )
            pointers = f"tl.broadcast_to({source} + {MAX_OFFSET} + {index}, {shape})"
            self.define(f"tl.load({pointers}, {mask}, {self.random_choice(0, 0, 7)})", shape, dtype, 99)

    def make_uniform(self, shape, values):
        """One of `values`, which may be another at the second launch."""
        value = self.choice(values)
        code = self.random_choice(str(value), None) or self.add_argument("n", value, self.choice(values))
        return Tile(f"tl.full((), {code}, tl.int32)", shape, "int32", max(map(abs, values)))

    def make_leaf(self, shape):
        axis = self.randrange(len(shape))
        start = self.make_uniform(shape, (-64, -16, -5, -1, 0, 1, 3, 8, 32, 112))
        position = expand_axis(f"tl.arange(0, {shape[axis]})", axis, len(shape))
        code = self.random_choice(
            start, position, f"({start} + {position})", f"({position} + {start} * (pid % 2))"
        )
        return Tile(str(code), shape, "int32", start.bound + shape[axis])

    def make_comparison(self, shape, index, depth):
        left = index if self.random_bool(0.3) else self.make_term(shape, self.randint(0, depth))
        right = (
            self.make_leaf(shape)
            if self.random_bool(0.2)
            else self.make_uniform(shape, (-8, 0, 7, 16, 24, 63, 200))
        )
        left, right = (right, left) if self.random_bool(0.3) else (left, right)
        return f"({left} {self.random_choice('<', '<', '<=', '>', '>=', '!=')} {right})"

    def make_term(self, shape, depth):
        if depth == 0:
            return self.make_leaf(shape)
        a, b = self.make_term(shape, depth - 1), self.make_term(shape, self.randrange(depth))
        factor = self.make_uniform(shape, self.random_choice((-1, 1, 2, 4), (1, 16, 17, 32)))
        divisor = self.make_uniform(shape, (-8, 2, 3, 4, 8, 16, 64))
        condition = self.make_comparison(shape, a, 0)
        code, bound = self.random_choice(
            *[(f"({a} + {b})", a.bound + b.bound)] * 3,
            (f"({a} - {b})", a.bound + b.bound),
            (f"({a} * {factor} + {b})", a.bound * factor.bound + b.bound),
            (f"({a} // {divisor})", a.bound),
            (f"({a} % {divisor})", divisor.bound),
            (f"({a} {self.random_choice('&', '|', '^')} {divisor})", 2 * (a.bound + divisor.bound)),
            (f"({a} {self.random_choice('<<', '>>')} {self.randint(0, 3)})", 8 * a.bound),
            (f"tl.{self.random_choice('minimum', 'maximum')}({a}, {b})", max(a.bound, b.bound)),
            (f"tl.where({condition}, {a}, {b})", max(a.bound, b.bound)),
            (f"({a}.to(tl.int8) + {b}.to(tl.int8)).to(tl.int32)", 128),
            (f"{a}.to(tl.uint8).to(tl.int32)", 256),
            (f"{a}.to(tl.int64)", a.bound),
        )
        return Tile(code, shape, "int32", bound) if bound <= MAX_OFFSET else a
