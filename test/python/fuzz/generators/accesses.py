"""Loads and stores in the many forms that kernels use.

Each program has its own part of every array that is written, so no kernel has a race.
"""

import math
from dataclasses import dataclass, replace

from fuzz.arguments import Alias, Array, PointerTable, get_numpy_type
from fuzz.generators.scalars import Scalars
from fuzz.generators.writer import EXACT_UP_TO, Index, expand_axis

MAX_HUGE_BYTES = 9 * 2**29
"""A kernel has at most one huge array, which a GPU has to allocate in full."""
SLACK = 16
"""Extra elements in each program's part of an array, into which an alias may reach."""


@dataclass
class Matrix:
    """An array as the kernel sees it. The strings are code."""

    bases: list[str]
    dtype: str
    bound: int
    sizes: list[int]
    extents: list[str]
    strides: list[str]
    is_shared: bool
    allows_descriptors: bool


@dataclass
class Axis:
    """The indices `start + range(size)`."""

    start: Index
    size: int
    unit: Index | None
    """What `start` counts tiles by."""
    moves: bool
    """Whether `start` is `size` times the innermost loop's counter."""
    is_signed: bool = False
    """Whether `start` may be any number, so that every access needs both bounds."""

    @property
    def end(self):
        return self.start.maximum + self.size


class Accesses(Scalars):
    def __init__(self, seed):
        super().__init__(seed)
        self.grid = self.choose_grid()
        self.program_count = math.prod(self.grid)
        self.program_indices = [
            Index(f"tl.program_id({axis})", size - 1) for axis, size in enumerate(self.grid)
        ]
        if len(self.grid) == 1 and self.random_bool(0.3):
            width = self.make_number(2)
            self.program_indices = [
                Index(f"(pid // {width})", (self.program_count - 1) // 2),
                Index(f"(pid % {width})", 1),
            ]
        self.matrices, self.has_huge_array = [], False
        # A regular kernel tiles one problem: its arrays agree on their extents and on who takes which part.
        self.is_regular, self.extents = self.random_bool(0.5), {}
        # With little irregularity, arrays are aligned and dense, as the fast paths require.
        self.irregularity = self.random_choice(0.03, 0.1, 0.4, *[0.03] * ("hint" in self.edge_cases))

    def choose_grid(self):
        return self.random_choice((1,), (1,), (2,), (3,), (5,), (2, 2), (3, 2), (1, 2, 2), (11,))

    def is_irregular(self):
        return self.random_bool(self.irregularity)

    def look_up(self, index):
        table = self.add_argument("T", Array("int32", (index.maximum + 1,), (1,), 3, minimum=0))
        return Index(f"tl.load({table} + {index.code})", 3)

    def load_program_index(self):
        """Takes the program's tile from an identity table, so that the compiler knows nothing about it."""
        count = self.program_count
        table = Array("int32", (count,), (1,), count - 1, distribution="consecutive_runs", run_length=count)
        index = self.assign("tile", f"tl.load({self.add_argument('T', table)} + pid)")
        self.program_indices = [Index(index, count - 1)]

    def find_signed_start(self):
        """The code of a start index that may be negative; most often None."""
        if self.is_edge_case("signed_start", 0.7) or self.is_edge_case("huge_stride", 0.5):
            return self.find_scalar(may_wrap=False) or self.make_signed_number()
        return self.find_scalar(may_wrap=False)

    def choose_axes(self, shape):
        starts = [*self.program_indices, *(scope.iteration for scope in self.scopes if scope.iteration)]
        units = [start if self.random_bool(0.7) else None for start in self.sample(starts, len(starts))]
        if self.is_regular:
            units = self.program_indices + [None] * len(shape)
            if shape and self.scopes[-1].iteration:
                units[self.randrange(len(shape))] = self.scopes[-1].iteration
        if shape and self.random_bool(0.07):
            units.insert(self.randrange(len(shape)), self.look_up(self.choice(starts)))
        axes = []
        for size, unit in zip(shape, units + [None] * len(shape), strict=False):
            start = Index(f"{unit.code} * {size}", unit.maximum * size) if unit else Index("0", 0)
            shift = self.random_choice(1, 3, 8, 16) if self.is_irregular() else 0
            if shift:
                start = Index(f"({start.code} + {self.make_number(shift, minimum=0)})", start.maximum + shift)
            axes.append(
                Axis(start, size, unit, not shift and unit is not None and unit == self.scopes[-1].iteration)
            )
        if shape and (scalar := self.find_signed_start()):
            axis = self.random_choice(0, self.randrange(len(shape)))
            axes[axis] = Axis(
                Index(scalar, self.random_choice(0, shape[axis])), shape[axis], None, False, True
            )
        return axes

    def choose_extent(self, axis):
        """A size near what `axis` reaches, and its code."""
        end, key = axis.end, (axis.start.code, axis.size)
        if not self.is_regular or key not in self.extents:
            size = self.random_choice(end, end, end + 3, max(end - 8, 1), self.randint(1, end))
            size = size if self.irregularity else -(-size // 16) * 16
            self.extents[key] = size, self.make_number(size, minimum=1)
        return self.extents[key]

    def lay_out(self, sizes, vector, step):
        """Strides that may leave gaps, and the size of the whole."""
        order = list(range(len(sizes)))[::-1]
        if self.random_bool(0.3):
            self.shuffle(order)
        strides = [0] * len(sizes)
        for axis in order:
            strides[axis], step = step, step * sizes[axis]
            # A misread hint on the row indices shows only if the rows themselves are unaligned.
            is_unaligned = self.is_irregular() or self.get_edge_case_probability("hint") > 0.1
            step = step + self.random_choice(0, 1, 2, 4) if is_unaligned else -(-step // vector) * vector
        return strides, step

    def separates_programs(self, axes):
        return all(
            not program_index.maximum or any(axis.unit == program_index for axis in axes)
            for program_index in self.program_indices
        )

    def claim_huge_array(self):
        """Returns whether the kernel may still have a huge array, and if so, records that it has one."""
        if self.has_huge_array or not self.is_exact:
            return False
        self.has_huge_array = True
        self.require_reference()
        return True

    def enlarge_outer_stride(self, sizes, extents, strides, dtype):
        """Leaves a few rows, so far apart that offsets overflow in them or only in masked-off rows."""
        axis, max_span = strides.index(max(strides)), MAX_HUGE_BYTES // get_numpy_type(dtype).itemsize
        sizes[axis] = min(sizes[axis], self.random_choice(3, 4, 8, 40))
        extents[axis] = self.make_number(sizes[axis], minimum=1)
        span = min(self.random_choice(2**28, 2**30, 2**30, 2**31 + 2**27, 2**31 + 2**27), max_span)
        stride = min(span // max(sizes[axis] - 1, 1), 2**30 + 2**26)
        strides[axis] = stride // 16 * 16 + self.is_irregular()

    def load_pointer(self, name, offsets):
        """Loads a pointer into the array `name`, at one of the `offsets` for each program or one for all."""
        table, pointer = self.add_argument("T", PointerTable(name, tuple(offsets))), self.make_name("P")
        entry = table + " + pid" * (len(offsets) > 1)
        self.prologue.append(
            f"{pointer} = tl.load({entry}).to(tl.pointer_type(tl.{self.arguments[name].dtype}))"
        )
        return pointer

    def add_program_regions(self, dtype, size, start, is_shared):
        """Returns base pointers to a region of each program's own; two that may alias if `is_shared`."""
        names = [self.add_argument("Y", Array(dtype, (self.program_count, size), (size, 1), 2, start))]
        if is_shared:
            views = Alias(names[0], self.random_choice(0, 1, SLACK)), self.arguments[names[0]]
            names.append(self.add_argument("Y", *views[:: self.random_choice(1, 1, 1, -1)]))
        bases = [f"({name} + pid * {self.make_number(size)})" for name in names]
        if self.is_edge_case("pointer_table", 0.5):
            bases[0] = self.load_pointer(names[0], range(0, self.program_count * size, size))
        return bases

    def vary_strides(self, name, stride_names):
        """Lays the array `name` out anew, at the second launch or in the variant. Returns whether it did."""
        is_varied = name in self.changes if self.is_exact else self.random_bool(0.5)
        if not is_varied or not all(each in self.arguments for each in stride_names):
            return False
        array, changes = self.arguments[name], self.changes if self.is_exact else self.variant
        strides, _ = self.lay_out(array.shape, self.random_choice(1, 2, 8), step=self.random_choice(1, 1, 2))
        changes[name] = replace(changes.get(name, array), strides=tuple(strides))
        changes.update(zip(stride_names, strides, strict=True))
        return True

    def add_matrix(self, axes, dtype, bound, is_shared=False, is_output=False):
        """An input, an output, or an array whose accesses in one program may overlap."""
        vector = 16 // get_numpy_type(dtype).itemsize
        start = self.random_choice(1, 2, 4) if self.is_irregular() else 0
        pairs = [self.choose_extent(axis) for axis in axes]
        sizes, extents = [size for size, _ in pairs], [code for _, code in pairs]
        strides, whole = self.lay_out(sizes, vector, step=2 if self.is_irregular() else 1)
        name = None
        if is_shared or (is_output and not self.separates_programs(axes)):
            whole += SLACK
            bases = self.add_program_regions(dtype, whole, start, is_shared)
        else:
            if (
                axes
                and self.is_edge_case("huge_stride", 2 if axes[0].is_signed else 0.5)
                and self.claim_huge_array()
            ):
                self.enlarge_outer_stride(sizes, extents, strides, dtype)
            array = Array(dtype, tuple(sizes), tuple(strides), 2 if is_output else bound, start)
            is_indirect = self.is_edge_case("pointer_table", 0.7)
            prefix = "_" * (is_indirect and self.random_bool(0.5)) + ("Y" if is_output else "X")
            name = self.add_argument(prefix, array, replace(array, start=self.random_choice(0, 1, 2, 4, 8)))
            bases = [self.load_pointer(name, [0]) if is_indirect else name]
        is_aligned = strides[-1:] == [1] and all(x % vector == 0 for x in (start, whole, *strides[:-1]))
        steps = [self.make_number(step) for step in strides]
        if name and self.vary_strides(name, steps):
            is_aligned = False
        matrix = Matrix(bases, dtype, bound, sizes, extents, steps, is_shared, is_aligned and not is_shared)
        if not is_output:
            self.matrices.append(matrix)
        return matrix

    def find_matrix(self, rank, predicate):
        matrices = [matrix for matrix in self.matrices if len(matrix.sizes) == rank and predicate(matrix)]
        return self.choice(matrices) if matrices else None

    def make_bound_check(self, index, axis, extent):
        start, iota = axis.start.code, f"tl.arange(0, {axis.size})"
        return self.random_choice(
            f"{index} < {extent}",
            f"{index} < {extent}",
            f"{extent} > {index}",
            f"{iota} < {extent} - {start}",
            f"{index} <= {extent} - 1",
            f"~({index} >= {extent})",
            f"({index} >= 0) & ({index} < {extent})",
        )

    def make_signed_index_and_mask(self, axis, extent, may_repeat):
        start, iota = axis.start.code, f"tl.arange(0, {axis.size})"
        index = self.assign("i", self.random_choice(f"{start} + {iota}", f"{iota} + {start}"))
        if may_repeat and self.random_bool(0.15):
            forms = "tl.minimum(tl.maximum({0}, 0), {1} - 1)", "({0} % {1} + {1}) % {1}", "tl.abs({0}) % {1}"
            return self.assign("i", self.choice(forms).format(index, extent)), None
        lower = self.random_choice(
            f"{index} >= 0", f"{index} >= 0", f"{index} > -1", f"~({index} < 0)", f"{iota} >= -({start})"
        )
        return index, f"({lower}) & ({index} < {extent})"

    def make_hinted_index(self, axis, size):
        """Indices below `size`, loaded or computed, in runs that true hints describe; or None."""
        length = self.random_choice(2, 4, 16, 16)
        if length > size or axis.size % length:
            return None
        form, iota = (
            self.random_choice("consecutive", "consecutive", "constant", "multiples"),
            f"tl.arange(0, {axis.size})",
        )
        distribution = form if form == "multiples" else f"{form}_runs"
        if self.random_bool(0.7):
            array = Array("int32", (axis.size,), (1,), size - 1, distribution=distribution, run_length=length)
            code = f"tl.load({self.add_argument('T', array)} + {iota})"
        else:
            runs = iota if form == "multiples" else f"{iota} // {length}"
            code = f"({runs} + pid) * 3 % {self.make_number(size // length)} * {length}"
            code += f" + {iota} % {length}" * (form == "consecutive")
        hints = [
            "multiple_of",
            *{"consecutive": ["max_contiguous"], "constant": ["max_constancy"]}.get(form, []),
        ]
        hints = self.sample(hints, self.random_choice(len(hints), len(hints), 1))
        # On its own, `multiple_of` would make a promise about every loaded element.
        for hint in hints + ["max_contiguous"] * (form == "consecutive" and hints == ["multiple_of"]):
            code = f"tl.{hint}({code}, {length})"
        return self.assign("i", code)

    def make_index_and_mask(self, axis, size, extent, may_repeat):
        """The indices to access along one axis, and their mask or None."""
        if axis.is_signed:
            return self.make_signed_index_and_mask(axis, extent, may_repeat)
        if may_repeat and self.is_edge_case("hint", 1.5) and (index := self.make_hinted_index(axis, size)):
            return index, None
        index = f"{axis.start.code} + tl.arange(0, {axis.size})"
        if may_repeat and self.is_edge_case("hash", 0.3):
            return self.assign("i", self.make_hashed_index(index, size)), None
        if "+" not in axis.start.code and axis.size.bit_count() == 1 and self.random_bool(0.1):
            index = f"tl.max_contiguous(tl.multiple_of({index}, {axis.size}), {axis.size})"
        index = self.assign("i", index)
        if may_repeat and self.random_bool(self.irregularity + 0.15 if self.irregularity else 0.03):
            form = self.random_choice("wrap", "wrap", "wrap", "zero", "clamp", "halve", "table")
            if form == "table":
                table = self.add_argument("T", Array("int32", (axis.end,), (1,), size - 1, minimum=0))
                return self.assign("i", f"tl.load({table} + {index})"), None
            alternatives = {
                "wrap": "{} % {}",
                "zero": "tl.where({0} < {1}, {0}, 0)",
                "clamp": "tl.minimum({}, {} - 1)",
                "halve": "{} // 2 % {}",
            }
            return self.assign("i", alternatives[form].format(index, extent)), None
        mask = None
        is_reversed = self.random_bool(self.irregularity / 2)
        if axis.end > size or is_reversed or self.random_bool(0.3):
            mask = self.make_bound_check(index, axis, extent)
        if self.random_bool(self.irregularity / 2):
            hole = self.random_choice(f"{index} % 3 != 1", f"{index} >= {self.make_number(2)}")
            mask = f"({mask}) & ({hole})" if mask else hole
        if is_reversed:
            return self.assign("i", f"{extent} - 1 - {index}"), mask
        return f"{index}.to(tl.int64)" if self.random_bool(0.15) else index, mask

    def make_advancing_pointers(self, matrix, axes, base):
        """Pointers that are made ahead of the innermost loop, and advanced at the end of each iteration."""
        scope, name = self.scopes[-1], self.make_name("p")
        terms, masks = [base], []
        for i, (axis, extent, stride) in enumerate(zip(axes, matrix.extents, matrix.strides, strict=True)):
            iota = f"tl.arange(0, {axis.size})"
            index = f"({axis.start.code} + {iota})"
            terms.append(f"{expand_axis(iota if axis.moves else index, i, len(axes))} * {stride}")
            if axis.end > matrix.sizes[i]:
                masks.append(expand_axis(f"({self.make_bound_check(index, axis, extent)})", i, len(axes)))
            if axis.moves:
                scope.last.append(f"{name} += {axis.size} * {stride}")
        scope.before.append(f"{name} = {' + '.join(terms)}")
        return name, " & ".join(masks) or None

    def make_pointers_and_mask(self, matrix, axes, may_repeat):
        base = self.choice(matrix.bases)
        is_invariant = not any(axis.is_signed or "load" in axis.start.code for axis in axes)
        if any(axis.moves for axis in axes) and is_invariant and self.random_bool(0.4):
            return self.make_advancing_pointers(matrix, axes, base)
        terms, masks = [], []
        for i, axis in enumerate(axes):
            index, mask = self.make_index_and_mask(axis, matrix.sizes[i], matrix.extents[i], may_repeat)
            terms.append(f"{expand_axis(index, i, len(axes))} * {matrix.strides[i]}")
            masks += [expand_axis(f"({mask})", i, len(axes))] if mask else []
        if axes:
            i = self.randrange(len(axes))
            condition = self.make_wrapping_condition(axes[i].start.code, axes[i].size)
            masks += [expand_axis(condition, i, len(axes))] if condition else []
        offsets = " + ".join(terms) or "0"
        return f"{base} + {self.random_choice(offsets, f'({offsets})')}", " & ".join(masks) or None

    def make_block_access(self, matrix, axes, value=None):
        """A load or store through a block pointer or a descriptor."""
        base, shape = self.choice(matrix.bases), [axis.size for axis in axes]
        lists = matrix.extents, matrix.strides, [axis.start.code for axis in axes]
        extents, strides, starts = (f"[{', '.join(items)}]" for items in lists)
        stored = f", {value}" if value else ""
        row_bytes = shape[-1] * get_numpy_type(matrix.dtype).itemsize
        if matrix.allows_descriptors and row_bytes % 16 == 0 and self.random_bool(0.6):
            strides = f"[{', '.join([*matrix.strides[:-1], '1'])}]"
            descriptor = f"tl.make_tensor_descriptor({base}, {extents}, {strides}, {shape})"
            return f"{descriptor}.{'store' if value else 'load'}({starts}{stored})"
        every = tuple(range(len(axes)))
        pointer = f"tl.make_block_ptr({base}, {extents}, {strides}, {starts}, {shape}, {every[::-1]})"
        return f"tl.{'store' if value else 'load'}({pointer}{stored}, boundary_check={every})"

    def add_data_condition(self, mask, tile):
        """`mask`, and a condition on the data."""
        return f"{mask or True} & ({self.fit(tile, 'float32')} > 0)"

    def load(self, shape, dtype, bound):
        axes = self.choose_axes(shape)
        matrix = self.random_bool(0.4) and self.find_matrix(
            len(shape), lambda m: m.is_shared or m.dtype == dtype
        )
        matrix = matrix or self.add_matrix(axes, dtype, min(bound, EXACT_UP_TO[dtype]))
        if shape and not self.pending_scalar and self.random_bool(0.25):
            return self.define(self.make_block_access(matrix, axes), shape, matrix.dtype, matrix.bound)
        pointers, mask = self.make_pointers_and_mask(matrix, axes, may_repeat=True)
        fill = self.random_choice("", ", 0.0", ", 0.0", ", -2.0")
        if other := self.random_bool(0.15) and self.find_tile(lambda tile: tile.shape == shape):
            mask, fill = self.random_choice(
                (mask, f", {self.fit(other, matrix.dtype, 2)}"), (self.add_data_condition(mask, other), fill)
            )
        code = f"tl.load({pointers}, {mask}{fill})" if mask else f"tl.load({pointers})"
        return self.define(code, shape, matrix.dtype, max(matrix.bound, 2))

    def store(self, tile, is_shared=False):
        """Writes `tile` to a new output, or to an array that loads and other stores may use too."""
        axes = self.choose_axes(tile.shape)
        if self.program_count > 20 and (is_shared or not self.separates_programs(axes)):
            axes = [Axis(Index("0", 0), size, None, False) for size in tile.shape]
        matrix = is_shared and self.find_matrix(len(axes), lambda m: m.is_shared)
        matrix = matrix or self.add_matrix(
            axes, tile.dtype, 2 if is_shared else math.inf, is_shared, not is_shared
        )
        value = self.fit(tile, matrix.dtype, matrix.bound)
        if tile.shape and self.random_bool(0.25):
            return self.emit(self.make_block_access(matrix, axes, value))
        pointers, mask = self.make_pointers_and_mask(matrix, axes, may_repeat=False)
        mask = self.add_data_condition(mask, tile) if self.random_bool(0.05) else mask
        can_exchange = self.is_exact and matrix.is_shared and matrix.dtype in ("int32", "int64", "float32")
        if can_exchange and self.random_bool(0.4):
            return self.define(f"tl.atomic_xchg({pointers}, {value}, {mask})", tile.shape, matrix.dtype, 2)
        return self.emit(f"tl.store({pointers}, {value}, {mask})")

    def emit_atomic(self, tile):
        """Combines `tile` into an array that all programs share."""
        dtype, kind = (
            self.random_choice("int32", "float32", "int64"),
            self.random_choice("add", "add", "max", "min"),
        )
        axes = self.choose_axes(tile.shape)
        matrix = self.add_matrix(axes, dtype, 2)
        self.matrices.pop()
        pointers, mask = self.make_pointers_and_mask(matrix, axes, may_repeat=True)
        ordering = self.random_choice("relaxed", "acq_rel")
        self.emit(f"tl.atomic_{kind}({pointers}, {self.fit(tile, dtype, 50)}, {mask}, sem={ordering!r})")
