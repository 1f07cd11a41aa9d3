"""The text of a kernel under construction, and what is known about each name in it."""

import contextlib
import itertools
import math
import random
from dataclasses import dataclass, field

from fuzz.arguments import Array
from fuzz.case import Case
from fuzz.generators.python_state import read_python_state

EXACT_UP_TO = {
    "float8e5": 8, "float8e4nv": 16, "int8": 127, "bfloat16": 256, "float16": 2048, "int16": 2**15 - 1,
    "float32": 2**20, "int32": 2**20, "float64": 2**20, "int64": 2**20,
}  # fmt: skip
"""The largest magnitude that a value of each type may have, so that no operation rounds."""


EDGE_CASES = (
    *("carried_scalar", "huge_stride", "hint", "interleaving", "synchronization") * 2,
    *(
        "signed_start",
        "flat_index",
        "extreme_range",
        "hash",
        "pointer_table",
        "thread_branch",
        "python_state",
    ),
)
"""Each kernel enables a random few, so that no frequent one hides the others (swarm testing)."""


@dataclass(frozen=True)
class Tile:
    """A tile, or with no axes a scalar, of whole numbers whose magnitude is at most `bound`."""

    code: str
    shape: tuple
    dtype: str
    bound: int

    def __str__(self):
        return self.code

    @property
    def size(self):
        return math.prod(self.shape)


@dataclass(frozen=True)
class Index:
    """A run-time integer from 0 to `maximum`."""

    code: str
    maximum: int


@dataclass
class Scope:
    lines: list = field(default_factory=list)
    tiles: list = field(default_factory=list)
    scalars: list = field(default_factory=list)
    iteration: Index | None = None
    """In a loop that counts up from 0, its counter."""
    before: list = field(default_factory=list)
    """Lines to go ahead of the scope's header."""
    last: list = field(default_factory=list)


class Writer(random.Random):
    is_exact = True
    """Whether all values are small whole numbers."""

    def __init__(self, seed):
        super().__init__(seed)
        self.scopes, self.arguments, self.unused = [Scope()], {}, set()
        self.preamble, self.prologue, self.state = [], [], {}
        self.name_numbers, self.oracle = itertools.count(), "executor"
        self.changes, self.change_probability = {}, self.random_choice(0, 0, 0, 0.1, 0.4)
        self.variant, self.edge_case_probability = {}, 0
        self.edge_cases = self.sample(EDGE_CASES, self.random_choice(1, 2, 2, 3, 8))

    def random_bool(self, probability):
        return self.random() < probability

    def random_choice(self, *options):
        return self.choice(options)

    def get_edge_case_probability(self, name):
        return self.edge_case_probability * (name in self.edge_cases)

    def is_edge_case(self, name, weight=1):
        return self.random_bool(self.get_edge_case_probability(name) * weight)

    def require_reference(self):
        """For what the executor cannot run, or could get wrong together with the compiler."""
        self.oracle = "reference" if self.oracle == "executor" else self.oracle

    def make_name(self, prefix):
        return f"{prefix}{next(self.name_numbers)}"

    def add_argument(self, prefix, value, other=None):
        """`other` is a value that would be valid too, for a second launch."""
        name = self.make_name(prefix)
        self.arguments[name] = value
        if other is not None and other != value and self.random_bool(self.change_probability):
            self.changes[name] = other
        return name

    def make_number(self, value, minimum=None):
        """`value` as a literal, an argument, a load or Python state. Numbers down to `minimum` are valid."""
        other = None if minimum is None else self.randint(minimum, value)
        if other is not None and self.is_edge_case("python_state", 0.2):
            return read_python_state(self, value, other)
        if self.random_bool(0.4):
            return str(value) if value >= 0 else f"({value})"
        if self.random_bool(0.93):
            return self.add_argument("n", value, other)
        name, cell = self.make_name("n"), self.add_argument("N", Array("int32", (), (), value, minimum=value))
        self.prologue.append(f"{name} = tl.load({cell})")
        return name

    def emit(self, line):
        self.scopes[-1].lines.append(line)

    def assign(self, prefix, code):
        name = self.make_name(prefix)
        self.emit(f"{name} = {code}")
        return name

    def define(self, code, shape, dtype, bound):
        tile = Tile(self.assign("v", code), tuple(shape), dtype, bound)
        self.offer(tile)
        return tile

    def offer(self, tile):
        """Lets later statements of this scope use `tile`."""
        self.scopes[-1].tiles.append(tile)
        self.unused.add(tile.code)

    def find_tile(self, predicate):
        """A visible tile for which `predicate` holds, more likely a recent one; or None."""
        tiles = [tile for scope in self.scopes for tile in scope.tiles if predicate(tile)]
        if not tiles:
            return None
        tile = tiles[-1 - int(self.expovariate(0.6)) % len(tiles)]
        self.unused.discard(tile.code)
        return tile

    def fit(self, tile, dtype, limit=math.inf):
        """An expression for `tile` as `dtype`, brought within `limit` and the type's exact range."""
        limit, code, source = max(min(limit, EXACT_UP_TO[dtype]), 1), tile.code, tile.dtype
        if source.startswith("float8") and (source != dtype or tile.bound > limit):
            code, source = f"{code}.to(tl.float16)", "float16"
        if tile.bound > limit and self.random_bool(0.7):
            code, source = f"({code}.to(tl.int32) % {limit + 1})", "int32"
        elif tile.bound > limit:
            code, source = f"tl.clamp({code}.to(tl.float32), -{limit}.0, {limit}.0)", "float32"
        if source.startswith("int") and dtype.startswith("float8"):
            code = f"{code}.to(tl.float32)"
        return Tile(
            code if source == dtype else f"{code}.to(tl.{dtype})", tile.shape, dtype, min(tile.bound, limit)
        )

    @contextlib.contextmanager
    def open_scope(self, header, iteration=None, last=()):
        scope = Scope(iteration=iteration)
        self.scopes.append(scope)
        yield scope
        self.scopes.pop()
        body = [f"    {line}" for line in [*scope.lines, *scope.last, *last] or ["pass"]]
        self.scopes[-1].lines += [*scope.before, header, *body]

    def choose_options(self):
        options = {"num_warps": self.random_choice(1, 2, 4, 4, 4, 8, 8, 16), "num_stages": self.randint(1, 5)}
        return options | (
            {"general": True} if self.random_bool(0.03 + self.edge_case_probability / 3) else {}
        )

    def make_case(self, grid, options, **rest):
        body, preamble = "\n".join(self.prologue + self.scopes[0].lines), "\n".join(self.preamble)
        rest |= {"state": self.state, "changes": self.changes, "variant": self.variant, "oracle": self.oracle}
        return Case(body, preamble, self.arguments, grid, options, **rest)


def expand_axis(code, axis, rank):
    """A tile of one axis, as the axis `axis` of `rank`."""
    return code if rank == 1 else f"{code}[{', '.join(':' if i == axis else 'None' for i in range(rank))}]"
