"""Kernels that work on one row each, as norms and losses do: unaligned, interleaved, long or in chunks."""

from dataclasses import replace

from fuzz.arguments import Alias, Array
from fuzz.generators.statements import Generator
from fuzz.generators.writer import EXACT_UP_TO, Tile

CACHED_LENGTH = 16384
"""Long enough for a row that is read twice to be cached in shared memory."""


class RowGenerator(Generator):
    edge_case_probabilities = (0,)

    def __init__(self, seed):
        super().__init__(seed)
        self.length = 65536 if self.program_count == 2 else self.random_choice(16, 256, 256, 512, 1024, 1024)
        self.length = CACHED_LENGTH if self.program_count == 5 and self.random_bool(0.5) else self.length
        self.width = self.random_choice(
            self.length, self.length - 7, self.length - 16, self.randint(1, self.length)
        )
        self.interleave_factor = self.random_choice(1, 1, 1, 2, 4) if self.length <= 1024 else 1
        self.pitch = self.length * self.interleave_factor + self.random_choice(
            0, 4, *[1, 3] * (self.length != CACHED_LENGTH)
        )
        self.columns = f"tl.arange(0, {self.length})"
        self.n, self.stride = self.make_number(self.width, minimum=0), self.make_number(self.pitch)
        self.rows = []
        self.weights = dict.fromkeys(self.weights, 0) | {
            self.load_new_tile: 1,
            self.emit_binary: 4,
            self.emit_select: 1,
            self.emit_reduction: 4,
            self.emit_write: 2,
            self.emit_branch: 0.5,
            self.emit_loop: 0.5,
            self.emit_two_passes: 0.5,
        }

    def choose_grid(self):
        return (2,) if self.random_bool(0.15) else self.random_choice((3,), (5,), (5,), (9,))

    def emit_program(self):
        return self.emit_two_passes() if self.length == CACHED_LENGTH else super().emit_program()

    def choose_shape(self, rank=None, scale=1):
        return (self.length,)

    def add_row(self, dtype, is_shared=False):
        """An argument with a row for each program, and its type. Any access may use a shared one."""
        array = Array(
            dtype, (self.program_count, self.pitch), (self.pitch, 1), 2, self.random_choice(0, 0, 0, 0, 1)
        )
        name = self.add_argument("X", array, replace(array, start=self.random_choice(0, 1, 8)))
        if is_shared and array.start == 0 and name not in self.changes and self.random_bool(0.5):
            self.rows.append((self.add_argument("X", Alias(name, 0), array), dtype))
        self.rows += [(name, dtype)] if is_shared else []
        return name, dtype

    def make_access(self, name, member):
        step = f" * {self.interleave_factor}" if self.interleave_factor > 1 else ""
        return f"{name} + pid * {self.stride} + {self.columns}{step} + {member}", f"{self.columns} < {self.n}"

    def load(self, shape, dtype, bound):
        if shape != (self.length,):
            return super().load(shape, dtype, bound)
        name, dtype = (
            self.choice(self.rows) if self.rows and self.random_bool(0.3) else self.add_row(dtype, True)
        )
        fill = self.random_choice(0.0, -2.0)
        for member in self.sample(range(self.interleave_factor), self.interleave_factor):
            tile = self.define(
                "tl.load({}, {}, {})".format(*self.make_access(name, member), fill), shape, dtype, 2
            )
        return tile

    def store(self, tile, is_shared=False):
        if tile.shape != (self.length,):
            return super().store(tile)
        name, dtype = self.choice(self.rows) if is_shared else self.add_row(tile.dtype)
        for member in self.sample(range(self.interleave_factor), self.interleave_factor):
            pointers, mask = self.make_access(name, member)
            value = self.fit(tile, dtype, 2 if is_shared else EXACT_UP_TO[dtype])
            self.emit(f"tl.store({pointers}, {value}, {mask})")
            tile = self.find_tile(lambda other: other.shape == (self.length,))
        return None

    def emit_two_passes(self):
        """A loop that sums a row in chunks, and one that rewrites it, perhaps with chunks that overlap."""
        source, dtype = self.add_row("float32", True)
        chunk = max(self.length // self.random_choice(2, 4, 8), 4)
        target = self.random_choice(source, self.add_row(dtype, True)[0], self.rows[-1][0], source)
        total, start = self.assign("total", "0.0"), self.make_name("k")
        offsets = f"pid * {self.stride} + {start} + tl.arange(0, {chunk})"
        mask = f"{start} + tl.arange(0, {chunk}) < {self.n} - 1"
        with self.open_scope(f"for {start} in range(0, {self.n}, {chunk}):"):
            self.emit(f"{total} += tl.sum(tl.load({source} + {offsets}, {mask}))")
        first, step = self.random_choice(0, 0, 3), self.random_choice(chunk, chunk, chunk, chunk // 2)
        with self.open_scope(f"for {start} in range({first}, {self.n}, {step}):"):
            value = Tile(
                f"(tl.load({source} + {offsets}, {mask}) + {total} + {start})", (chunk,), dtype, 2**20
            )
            pointers = f"{target} + {offsets} + {self.random_choice(0, 0, 1)}"
            self.emit(f"tl.store({pointers}, {self.fit(value, dtype, 2)}, {mask})")
