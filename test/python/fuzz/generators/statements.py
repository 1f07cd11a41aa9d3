"""Random valid kernels, biased toward what breaks tile compilers."""

import math
from dataclasses import replace

from fuzz.arguments import Array, get_numpy_type
from fuzz.generators.addresses import Addresses
from fuzz.generators.synchronization import Synchronization
from fuzz.generators.writer import EXACT_UP_TO, Index, Tile, expand_axis

SIZE_SETS = [[16, 32, 64, 64, 128]] * 3 + [[1, 2, 4, 8, 16, 32, 64], [1, 3, 5, 8, 12, 16, 24, 40, 64, 80]]
LARGE_TILE_ELEMENTS = 32768
MAX_OPERAND_BYTES = 32768


def get_padded_size(*shape):
    """A tile in shared memory takes the space of the enclosing power-of-two shape."""
    return math.prod(1 << (size - 1).bit_length() for size in shape)


def get_accumulator_type(operand):
    return {"int8": "int32", "float64": "float64"}.get(operand, "float32")


class Generator(Addresses, Synchronization):
    value_types = tuple(EXACT_UP_TO)
    arithmetic_types = (
        ("float32",) * 4 + ("int32",) * 2 + ("float16", "bfloat16", "float64", "int64", "int16")
    )
    dot_types = ("float16",) * 4 + ("bfloat16", "float32") * 2 + ("float8e4nv", "float8e5", "int8", "float64")
    reduction_kinds = ("sum", "sum", "max", "min", "argmax") * 3 + ("histogram",)
    max_elements = 4096
    edge_case_probabilities = (0, 0.1)

    def __init__(self, seed):
        super().__init__(seed)
        self.sizes = self.choices(self.choice(SIZE_SETS), k=3)
        if self.program_count <= 2 and self.random_bool(0.02):
            self.sizes, self.max_elements = self.choices([64, 128, 256, 512], k=3), LARGE_TILE_ELEMENTS
        self.chaining, self.dot_type = 0.25, self.choice(self.dot_types)
        # The reference runs one program at a time, which would take too long for the largest grids.
        self.edge_case_probability = self.choice(self.edge_case_probabilities) * (self.program_count < 200)
        self.weights = {
            self.load_new_tile: 1,
            self.emit_binary: 4,
            self.emit_select: 2,
            self.emit_cast: 1,
            self.emit_reduction: 3,
            self.emit_scan: 1,
            self.emit_rearrangement: 3,
            self.emit_dot: self.random_choice(0, 2, 6),
            self.emit_loop: 3 + 40 * self.get_edge_case_probability("extreme_range"),
            self.emit_branch: 1,
            self.emit_write: 2,
            self.emit_carried_scalar: 100 * self.get_edge_case_probability("carried_scalar"),
            self.emit_synchronization: 60 * self.get_edge_case_probability("synchronization"),
            self.emit_interleaved_accesses: 60 * self.get_edge_case_probability("interleaving"),
            self.emit_flat_access: 40 * self.get_edge_case_probability("flat_index"),
            self.emit_modulo_access: 20 * self.get_edge_case_probability("signed_start"),
            self.emit_thread_branch: 40 * self.get_edge_case_probability("thread_branch"),
            self.emit_python_state: 20 * self.get_edge_case_probability("python_state"),
        }

    def build_case(self):
        inner = [
            f"tl.program_id({axis}) * {math.prod(self.grid[:axis])}" for axis in range(1, len(self.grid))
        ]
        self.prologue.insert(0, " + ".join(["pid = tl.program_id(0)", *inner]))
        self.emit_program()
        if not self.scopes[0].lines:
            self.load_new_tile()
        self.store_unused()
        if self.random_bool(2 * self.change_probability) and not self.has_fixed_grid:
            self.changes["grid"] = tuple(
                self.random_choice(size, self.randint(1, size)) for size in self.grid
            )
        if self.random_bool(0.04 + self.edge_case_probability / 5) and not self.has_huge_array:
            self.add_unrelated_huge_array()
        options = self.choose_options()
        if self.is_exact and self.random_bool(0.2):
            options["fixed_order"] = self.random_bool(0.25)
        return self.make_case(self.grid, options)

    def add_unrelated_huge_array(self):
        """An argument of over 2^31 elements, whose size must not change what the rest computes."""
        array = Array("int8", (self.program_count,), (1,), 0)
        huge_array = replace(array, padding=2**31)
        name = self.add_argument("U", huge_array if self.is_exact else array, array)
        self.variant |= {} if self.is_exact else {name: huge_array}
        self.prologue.append(f"tl.store({name} + pid, 1)")

    def emit_program(self):
        if self.program_count == self.grid[0] and self.random_bool(0.25):
            self.load_program_index()
        self.emit_statements(self.randint(1, 3))
        if self.random_bool(0.1):
            self.emit_return()
        self.emit_statements(self.randint(0, 4))

    def emit_statements(self, count):
        for _ in range(count):
            self.choices(list(self.weights), list(self.weights.values()))[0]()

    def store_unused(self):
        for tile in self.scopes[-1].tiles:
            if tile.code in self.unused and (len(self.scopes) == 1 or self.random_bool(0.3)):
                self.store(tile)

    def choose_shape(self, rank=None, scale=1):
        shape = self.choices(self.sizes, k=rank or self.random_choice(1, 2, 2, 2, 2, 3))
        while math.prod(shape) > scale * self.max_elements:
            shape[shape.index(max(shape))] //= 2
        return tuple(shape)

    def load_new_tile(self):
        return self.load(self.choose_shape(), self.choice(self.value_types), self.random_choice(2, 50))

    def choose_tile(self):
        return self.find_tile(lambda tile: tile.shape) or self.load_new_tile()

    def choose_tile_of(self, shape, dtype, fresh=0.3):
        """A tile of this shape: one that exists, its transpose, or a new load, most likely of `dtype`."""
        tile = not self.random_bool(fresh) and self.find_tile(lambda tile: tile.shape in (shape, shape[::-1]))
        tile = tile or self.load(shape[::-1] if self.random_bool(0.25) else shape, dtype, 2)
        if len(shape) < 2 or (tile.shape == shape and (shape != shape[::-1] or self.random_bool(0.6))):
            return tile
        return Tile(f"tl.permute({tile}, {tuple(range(len(shape)))[::-1]})", shape, tile.dtype, tile.bound)

    def choose_operand(self, shape, dtype):
        """A value that broadcasts to `shape`."""
        axis = self.randrange(len(shape))
        form = self.random_choice("whole", "whole", "line", "line", "scalar", "iota")
        if form == "iota":
            return Tile(
                expand_axis(f"tl.arange(0, {shape[axis]})", axis, len(shape)), shape, "int32", shape[axis]
            )
        tile = self.choose_tile_of({"whole": shape, "line": (shape[axis],), "scalar": ()}[form], dtype)
        return Tile(
            expand_axis(tile.code, axis, len(shape)) if form == "line" else tile.code,
            shape,
            tile.dtype,
            tile.bound,
        )

    def choose_arithmetic_type(self, tile):
        return (
            tile.dtype
            if tile.dtype in self.arithmetic_types and self.random_bool(0.7)
            else self.choice(self.arithmetic_types)
        )

    def emit_binary(self):
        tile = self.choose_tile()
        dtype = self.choose_arithmetic_type(tile)
        form = self.random_choice(
            "{} + {}", "{} - {}", "{} * {}", "tl.maximum({}, {})", "tl.minimum({}, -{})"
        )
        limit = math.isqrt(EXACT_UP_TO[dtype]) if "*" in form else EXACT_UP_TO[dtype] // 2
        a, b = (self.fit(operand, dtype, limit) for operand in (tile, self.choose_operand(tile.shape, dtype)))
        bound = a.bound * b.bound if "*" in form else a.bound + b.bound
        self.define(f"({form.format(a, b)}).to(tl.{dtype})", tile.shape, dtype, bound)

    def emit_select(self):
        tile = self.choose_tile()
        dtype = self.choose_arithmetic_type(tile)
        a = self.fit(tile, dtype)
        b, left, right = (self.fit(self.choose_operand(tile.shape, dtype), dtype) for _ in range(3))
        condition = f"{left} {self.random_choice('<', '>=', '==', '!=')} {right}"
        self.define(f"tl.where({condition}, {a}, {b})", tile.shape, dtype, max(a.bound, b.bound))

    def apply_mask(self, tile, fill=-2.0):
        """A causal, window or length mask, by a select or by a bias."""
        tile = self.fit(tile, "float32", 1000)
        (m, n), iteration = tile.shape, self.scopes[-1].iteration or Index("1", 1)
        rows, columns = (
            f"(pid * {m} + tl.arange(0, {m})[:, None])",
            f"({iteration.code} * {n} + tl.arange(0, {n}))",
        )
        near = f"({rows} - {columns} < {self.make_number(100, minimum=0)})"
        causal, length = f"({rows} >= {columns})", f"({columns} < {self.make_number(2 * n, minimum=0)})"
        mask = self.random_choice(causal, length, f"{causal} & {near}", f"{causal} | ~{length}")
        code = self.random_choice(
            f"tl.where({mask}, {tile}, {fill})",
            f"tl.where({mask}, 1.0, {tile})",
            f"{tile} + tl.where({mask}, 0.0, {fill})",
        )
        return self.define(code, tile.shape, "float32", tile.bound + 2)

    def emit_cast(self):
        tile = self.fit(self.choose_tile(), self.choice(self.value_types))
        self.define(tile.code, tile.shape, tile.dtype, tile.bound)

    def fit_summand(self, tile, terms):
        dtype = self.choose_arithmetic_type(tile)
        dtype = dtype if EXACT_UP_TO[dtype] >= 2 * terms else "float32"
        return self.fit(tile, dtype, EXACT_UP_TO[dtype] // terms)

    def emit_reduction(self):
        tile, kind = self.choose_tile(), self.choice(self.reduction_kinds)
        if kind == "histogram":
            bins = self.choice(self.sizes)
            self.define(
                f"tl.histogram(tl.ravel({self.fit(tile, 'int32')}), {bins})", (bins,), "int32", tile.size
            )
            return
        axis = self.randrange(len(tile.shape))
        size, rest = tile.shape[axis], tile.shape[:axis] + tile.shape[axis + 1 :]
        x = self.fit_summand(tile, size if kind == "sum" else 1)
        if kind == "argmax":
            self.define(f"tl.argmax({x}, {axis})", rest, "int32", size)
            return
        bound = x.bound * size if kind == "sum" else x.bound
        total = self.define(f"tl.{kind}({x}, {axis}).to(tl.{x.dtype})", rest, x.dtype, bound)
        if self.random_bool(0.4):
            x, total = (self.fit(operand, "float32", 2**19) for operand in (tile, total))
            self.define(
                f"{x} - tl.expand_dims({total}, {axis})", tile.shape, "float32", x.bound + total.bound
            )

    def emit_scan(self):
        tile = self.choose_tile()
        axis = self.randrange(len(tile.shape))
        x = self.fit_summand(tile, tile.shape[axis])
        code = f"tl.cumsum({x}, {axis}, reverse={self.random_bool(0.4)}).to(tl.{x.dtype})"
        self.define(code, tile.shape, x.dtype, x.bound * tile.shape[axis])

    def emit_rearrangement(self):
        x = self.choose_tile()
        shape, rank = x.shape, len(x.shape)
        axis, order = self.randrange(rank), self.sample(range(rank), rank)
        factor = self.choice([n for n in range(1, 65) if x.size % n == 0])
        indices = f"(tl.arange(0, {x.size}).reshape({shape}) * 7 + pid) % {shape[axis]}"
        alternatives = [(f"tl.permute({x}, {order})", [shape[i] for i in order])] * 3 + [
            (f"tl.reshape({x}, {(factor, x.size // factor)})", (factor, x.size // factor)),
            (f"tl.ravel({x})", (x.size,)),
            (f"tl.flip({x}, {axis})", shape),
            (f"tl.gather({x}, {indices}, {axis})", shape),
        ]
        if self.is_exact and x.dtype in self.arithmetic_types and x.size <= 1024:
            alternatives.append((f"tl.sort({x})", shape))
        if rank == 1:
            alternatives.append((f"tl.cat({x}, tl.flip({x}, 0))", (2 * x.size,)))
        if shape[-1] % 2 == 0:
            half = (*shape[:-1], shape[-1] // 2)
            alternatives.append(
                (f"tl.split(tl.reshape({x}, {(*half, 2)}))[{self.random_choice(0, 1)}]", half)
            )
        if x.size * 3 <= self.max_elements and rank < 4:
            alternatives.append((f"tl.interleave({x}, tl.flip({x}, 0))", (*shape[:-1], shape[-1] * 2)))
            wider = (*shape[:axis], self.random_choice(2, 3), *shape[axis:])
            alternatives.append((f"tl.broadcast_to(tl.expand_dims({x}, {axis}), {wider})", wider))
        self.define(*self.choice(alternatives), x.dtype, x.bound)

    def choose_dot_operands(self, shape, dtype, fresh):
        """The operands and options of a dot that gives `shape`, and a bound on it."""
        *batch, m, n = shape
        line_bytes = get_padded_size(*batch, max(m, n)) * get_numpy_type(dtype).itemsize
        depths = [k for k in self.sizes if get_padded_size(k) * line_bytes <= MAX_OPERAND_BYTES]
        depth = self.choice(depths or [1])
        a = self.emit_inner_dot((m, depth), dtype) if not batch and self.random_bool(self.chaining) else None
        a = self.fit(a or self.choose_tile_of((*batch, m, depth), dtype, fresh), dtype, 2)
        b = self.fit(self.choose_tile_of((*batch, depth, n), dtype, fresh), dtype, 2)
        precision = ", input_precision='ieee'" if dtype == "float32" and self.random_bool(0.3) else ""
        return f"{a}, {b}{precision}", 4 * depth

    def emit_inner_dot(self, shape, dtype):
        """The first dot of a chain, as in attention, perhaps with some work on its result."""
        operands, bound = self.choose_dot_operands(shape, dtype, fresh=0.5)
        scores = self.define(f"tl.dot({operands})", shape, get_accumulator_type(dtype), bound)
        if self.scopes[-1].iteration and self.random_bool(0.4):
            self.accumulate_row_sums(scores)
        if self.random_bool(0.4):
            return self.apply_mask(scores)
        self.random_choice(self.emit_binary, self.emit_select, self.emit_reduction, lambda: None)()
        return self.find_tile(lambda tile: tile.shape == shape)

    def accumulate_row_sums(self, tile):
        scope, (rows, columns), term = self.scopes[-1], tile.shape, self.fit(tile, "float32", 50)
        total = Tile(
            self.make_name("total"), (rows,), "float32", 1 + 50 * columns * (scope.iteration.maximum + 1)
        )
        scope.before.append(f"{total} = tl.full(({rows},), 1, tl.float32)")
        self.emit(f"{total} += tl.sum({term}, 1)")
        self.scopes[-2].tiles.append(total)
        self.unused.add(total.code)

    def emit_dot(self):
        dtype = self.dot_type if self.random_bool(0.8) else self.choice(self.dot_types)
        shape = self.choose_shape(self.random_choice(*[2] * 9, 3))
        operands, bound = self.choose_dot_operands(shape, dtype, fresh=0.3)
        if self.random_bool(0.3):
            start = self.fit(
                self.choose_tile_of(shape, get_accumulator_type(dtype)), get_accumulator_type(dtype), 1000
            )
            operands, bound = f"{operands}, acc={start}", bound + start.bound
        self.define(f"tl.dot({operands})", shape, get_accumulator_type(dtype), bound)

    def emit_write(self):
        tile = self.find_tile(lambda tile: True) or self.load_new_tile()
        if self.is_exact and self.random_bool(0.25):
            self.emit_atomic(tile)
        else:
            self.store(tile, is_shared=True)

    def define_state(self):
        """A variable that nested statements may read, and that `update_state` keeps within its bound."""
        tile = self.choose_tile()
        start = self.fit(tile, tile.dtype, 50)
        state = Tile(self.assign("state", start), tile.shape, tile.dtype, max(start.bound, 2))
        self.offer(state)
        return state

    def update_state(self, state):
        self.emit(
            f"{state} = {self.fit(self.choose_tile_of(state.shape, state.dtype), state.dtype, state.bound)}"
        )

    def make_condition(self):
        counter = self.choice(["pid", *(scope.iteration.code for scope in self.scopes if scope.iteration)])
        if self.random_bool(0.3):
            return f"{self.fit(self.choose_tile_of((), 'int32'), 'int32')} > 0"
        looked_up = (
            self.random_bool(0.2) and f"{self.look_up(Index('pid', self.program_count - 1)).code} == 0"
        )
        return looked_up or self.random_choice(f"{counter} % 2 == 1", f"{counter} < {self.make_number(1)}")

    def emit_return(self):
        self.may_have_returned = True
        with self.open_scope(f"if {self.make_condition()}:"):
            self.emit("return")

    def emit_branch(self):
        if len(self.scopes) > 2:
            return
        state = self.define_state()
        for header in [f"if {self.make_condition()}:", "else:"][: self.random_choice(1, 2)]:
            with self.open_scope(header):
                self.emit_statements(self.randint(0, 2))
                self.update_state(state)
        self.unused.add(state.code)

    def choose_trip_count(self):
        """A loop's largest trip count, and the code of its actual one."""
        trip_count = self.random_choice(0, 1, 2, 2, 3, 4, 5, 6)
        count = self.make_number(trip_count, minimum=0)
        if self.random_bool(0.1):
            return trip_count, f"({count} - {self.look_up(Index('pid', self.program_count - 1)).code})"
        return trip_count, f"({count} - pid % 7)" if self.random_bool(0.15) else count

    def open_loop(self):
        name, (trip_count, count) = self.make_name("iteration"), self.choose_trip_count()
        iteration = Index(name, max(trip_count - 1, 0))
        if trip_count <= 6 and self.is_edge_case("extreme_range", 1.5):
            return self.open_extreme_loop(iteration)
        form = self.random_choice(
            "up", "up", "up", "hinted", "step", "down", *["shared", "while"] * bool(self.irregularity)
        )
        spans = {
            "up": f"range({count})",
            "hinted": f"tl.range({count}, num_stages={self.randint(1, 4)}, flatten={self.random_bool(0.5)})",
            "shared": f"range(tl.program_id(0), {count}, tl.num_programs(0))",
        }
        if form in spans:
            return self.open_scope(f"for {name} in {spans[form]}:", iteration)
        if form == "while":
            self.emit(f"{name} = pid * 0")
            return self.open_scope(f"while {name} < {count}:", iteration, [f"{name} += 1"])
        position, step = self.make_name("k"), self.make_number(self.random_choice(16, 3))
        span = f"0, {count} * {step}, {step}" if form == "step" else f"{count}, 0, -1"
        iteration = Index(
            f"({position} // {step})" if form == "step" else f"({count} - {position})", iteration.maximum
        )
        return self.open_scope(f"for {position} in range({span}):", iteration)

    def choose_accumulator(self, total):
        """What a loop's dot adds to; None for a separate addition."""
        if self.random_bool(0.15):
            factors = self.fit(self.choose_tile_of(total.shape[:1], total.dtype), total.dtype, 1)
            return f"{total} * {factors}[:, None]"
        return self.random_choice(total, total, f"-{total}", None)

    def emit_loop(self, has_dot=None, extras=None):
        """Sums a term from each iteration, most often a dot, and may carry a state as well."""
        if len(self.scopes) > 2:
            return
        state = self.define_state() if extras != 0 and self.random_bool(0.3) else None
        if has_dot is None:
            has_dot = self.random_bool(0.7 if self.weights[self.emit_dot] else 0)
            extras = self.random_choice(0, 0, 1, 2, 3)
        shape = self.choose_shape(2, scale=2) if has_dot else self.choose_shape()
        dtype = get_accumulator_type(self.dot_type)
        total = self.assign("total", f"tl.full({shape}, {self.random_choice(0, 0, 1)}, tl.{dtype})")
        with self.open_loop() as scope:
            self.emit_statements(extras)
            if has_dot:
                operands, bound = self.choose_dot_operands(shape, self.dot_type, fresh=0.6)
                start = self.choose_accumulator(Tile(total, shape, dtype, 0))
                if start:
                    self.emit(f"{total} = tl.dot({operands}, acc={start})")
                else:
                    scale = self.random_bool(0.6) and self.fit(self.choose_operand(shape, dtype), dtype, 1)
                    self.emit(f"{total} += tl.dot({operands})" + (f" * {scale}" if scale else ""))
            else:
                term = self.fit(self.choose_tile_of(shape, "float16", fresh=0.5), dtype, 2**16)
                self.emit(f"{total} {self.random_choice('+=', '-=')} {term}")
                bound = term.bound
            if state:
                self.update_state(state)
            self.store_unused()
            if extras and self.random_bool(0.15):
                with self.open_scope(f"if {self.make_condition()}:"):
                    self.emit("break")
        self.offer(Tile(total, shape, dtype, 1 + bound * (scope.iteration.maximum + 1)))
        if state:
            self.unused.add(state.code)


class EdgeCaseGenerator(Generator):
    """Short kernels on small tiles, most of whose statements and accesses are the unusual ones."""

    max_elements = 1024
    edge_case_probabilities = (0.3, 0.6)

    def __init__(self, seed):
        super().__init__(seed)
        self.weights[self.emit_dot] /= 6

    def choose_grid(self):
        return self.random_choice((1,), (2,), (2,), (3,), (4,), (2, 2), (6,))

    def emit_program(self):
        self.emit_statements(self.randint(1, 2))
