"""Kernels whose grids and loops invite the compiler to map programs to blocks in some other way.

What is many programs depends on the GPU. Most grids suit the simulated one, and a few a real one.
"""

from fuzz.generators.statements import Generator


class PackedGenerator(Generator):
    """Programs so small and so many that several share a warp, and diverge there."""

    def __init__(self, seed):
        super().__init__(seed)
        self.weights |= {self.emit_dot: 0, self.emit_branch: 2, self.emit_return: 1}
        self.sizes, self.max_elements = self.choices([1, 2, 3, 4, 8, 16, 32], k=3), 64

    def choose_grid(self):
        return (4301,) if self.random_bool(0.1) else self.random_choice((129,), (135,), (67, 2), (33, 2, 2))


class LoopGenerator(Generator):
    """One loop of large and mostly aligned tiles, as in a matmul or in attention, with a little around it."""

    max_elements = 8192
    edge_case_probabilities = (0, 0, 0, 0.05)

    def __init__(self, seed):
        super().__init__(seed)
        self.is_regular, self.irregularity = True, self.random_choice(0, 0, 0.05)
        self.sizes = self.random_choice([64], [64, 128], [32, 64, 128], [64, 128, 128])
        self.dot_type = self.random_choice("float16", "bfloat16", "float8e4nv", self.dot_type)
        self.weights[self.emit_dot], self.chaining = 3, self.random_choice(0, 0, 0, 1, 1)

    def emit_program(self):
        self.emit_statements(self.random_choice(0, 0, 0, 1))
        if self.random_bool(0.1):
            self.emit_return()
        self.emit_loop(has_dot=self.random_bool(0.9), extras=self.random_choice(0, 0, 0, 1))
        self.emit_statements(self.random_choice(0, 1, 2))

    def store_unused(self):
        if len(self.scopes) == 1 or self.random_bool(0.3):
            super().store_unused()

    def emit_inner_dot(self, shape, dtype):
        self.chaining = 0
        return super().emit_inner_dot(shape, dtype)


class PersistentGenerator(LoopGenerator):
    """Blocks take several programs each: in pairs that share tiles, or folded where lengths differ."""

    def choose_grid(self):
        return (
            self.random_choice((134,), (3, 66))
            if self.random_bool(0.015)
            else self.random_choice((6,), (10,), (2, 3), (3, 4), (3, 4), (7, 2))
        )

    def choose_shape(self, rank=None, scale=1):
        """A tall accumulator leaves room for one block to an SM, and only such blocks pair up."""
        return (
            (128, self.choice(self.sizes))
            if scale > 1 and self.random_bool(0.6)
            else super().choose_shape(rank, scale)
        )

    def choose_trip_count(self):
        trip_count = self.random_choice(0, 1, 2, 3, 3, 5, 9)
        count, across = self.make_number(trip_count, minimum=0), "tl.program_id(0)"
        return trip_count, self.random_choice(
            count, count, count, f"({count} - {across})", f"tl.minimum({count}, {across})"
        )


class SplitGenerator(LoopGenerator):
    """So few programs, with so many iterations, that a cluster shares each."""

    def __init__(self, seed):
        super().__init__(seed)
        self.chaining, self.sizes = 0, self.random_choice([64], [32, 64], [16, 64, 128])

    def choose_grid(self):
        return self.random_choice((1,), (1,), (2,), (1, 2))

    def choose_shape(self, rank=None, scale=1):
        """A split pays only where the operands are much larger than the accumulator."""
        if scale > 1 and self.random_bool(0.8):
            return self.random_choice(16, 32, 64), self.random_choice(16, 32)
        return super().choose_shape(rank, scale)

    def choose_accumulator(self, total):
        return super().choose_accumulator(total) if self.random_bool(0.2) else self.random_choice(total, None)

    def choose_trip_count(self):
        trip_count = self.randint(32, 80)
        return trip_count, self.make_number(trip_count, minimum=0)


class OverlapGenerator(LoopGenerator):
    """One plain loop on two warpgroups, in which the work on a dot's result can overlap the next dot."""

    edge_case_probabilities = (0,)

    def __init__(self, seed):
        super().__init__(seed)
        self.irregularity, self.chaining, self.sizes = 0, 0, self.random_choice([64], [64], [64, 128])

    def choose_grid(self):
        return self.random_choice((1,), (1,), (2,))

    def choose_shape(self, rank=None, scale=1):
        return (128, self.choice(self.sizes)) if scale > 1 else super().choose_shape(rank, scale)

    def choose_accumulator(self, total):
        return None

    def choose_trip_count(self):
        trip_count = self.randint(4, 7)
        return trip_count, self.make_number(trip_count, minimum=0)

    def choose_options(self):
        return {"num_warps": 8, "num_stages": self.random_choice(2, 4, 4, 5)}

    def emit_program(self):
        self.emit_loop(has_dot=True, extras=0)
