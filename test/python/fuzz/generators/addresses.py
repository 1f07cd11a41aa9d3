"""Accesses that need a statement of their own: interleaved views, flat indices past 2^31, modulo indices."""

from fuzz.arguments import Alias, Array
from fuzz.generators.accesses import Accesses
from fuzz.generators.writer import Index, Tile


class Addresses(Accesses):
    def emit_interleaved_accesses(self):
        """Accesses to `X[factor * i + member]`, and between them others through views that overlap `X`."""
        factor, length = self.random_choice(2, 2, 4), self.random_choice(16, 64, 128)
        dtype, chunk_count = self.random_choice("float32", "float16"), self.random_choice(1, 2, 2)
        size = factor * length * chunk_count + 16
        array = self.add_argument("Y", Array(dtype, (self.program_count, size), (size, 1), 50))
        views = [array, *(self.add_argument("Y", Alias(array, self.randint(1, factor))) for _ in range(2))]
        is_store = self.random_bool(0.3)
        accesses = [(is_store, array, member) for member in self.sample(range(factor), factor)]
        for _ in range(self.random_choice(0, 1, 1, 1, 2)):
            other = self.random_bool(0.8) != is_store, self.choice(views), self.randrange(factor)
            accesses.insert(self.randrange(1, len(accesses)), other)
        row, loaded = f"pid * {self.make_number(size)}", []

        def emit_accesses(start):
            index = self.assign("i", f"{start}tl.arange(0, {length})")
            for is_store, view, member in accesses:
                pointers = f"{view} + {row} + {factor} * {index} + {member}"
                if is_store:
                    value = self.choice([*loaded, Tile(f"({index} + {member})", (length,), "int32", size)])
                    self.emit(f"tl.store({pointers}, -{self.fit(value, dtype, 50)})")
                else:
                    loaded.append(self.define(f"tl.load({pointers})", (length,), dtype, 50))
            for tile in loaded:
                self.unused.discard(tile.code)
                self.store(tile)

        if chunk_count == 1:
            return emit_accesses("")
        name, step = self.make_name("k"), self.random_choice(1, length, length)
        end, chunk = (
            self.make_number(chunk_count * step, minimum=0),
            Index(f"({name} // {step})", chunk_count - 1),
        )
        with self.open_scope(f"for {name} in range(0, {end}, {step}):", chunk):
            return emit_accesses(f"{name} * {length // step} + ")

    def emit_flat_access(self):
        """An index that passes 2^31 within the grid, into a sparse array and, divided, into a table."""
        if not self.claim_huge_array():
            return
        length = self.random_choice(64, 256)
        first_block = 2**31 // length - self.randrange(self.program_count)
        start, size = first_block * length, self.program_count * length
        array = self.add_argument("_X", Array("int8", (size,), (1,), 50, start))
        if self.random_bool(0.3):
            base = self.load_pointer(array, [-start])
        else:
            base = self.add_argument("X", Alias(array, -start))
        block = f"({self.make_number(first_block)} + pid)"
        block_start = self.random_choice(f"{block} * {length}", f"({block} << {length.bit_length() - 1})")
        offset = self.assign("offset", f"{block_start} + tl.arange(0, {length})")
        end = self.add_argument("n", start + size - self.randrange(length))
        mask = self.random_choice("True", f"{offset} < {end}", f"{end} > {offset}")
        tile = self.define(f"tl.load({base} + {offset}, {mask})", (length,), "int8", 50)
        period, row_length = (
            self.make_number(self.randint(3, 100)),
            self.make_number(self.randint(2**22, 2**24)),
        )
        if index := self.random_choice(
            None,
            f"{offset} % {period}",
            f"{offset} // {row_length}",
            f"({offset} >> 22)",
            f"{offset} // 3 % {period}",
        ):
            table = self.add_argument("T", Array("int8", (1024,), (1,), 50))
            tile = self.define(f"tl.load({table} + {index}, {mask})", (length,), "int8", 50)
        if self.random_bool(0.5):
            self.emit(f"tl.store({base} + {offset}, -{tile}, {mask})")

    def emit_modulo_access(self):
        """Loads at an index modulo a size, and stores where it is below that size. It may be negative."""
        length, size = self.choice(self.sizes), self.choice(self.sizes) + self.random_choice(0, 3)
        array = self.add_argument("_X", Array("float32", (2 * size,), (1,), 50))
        source, end = self.add_argument("X", Alias(array, size)), self.make_number(size, minimum=1)
        target = self.add_argument("Y", Array("float32", (self.program_count, length), (length, 1), 2))
        iota = f"tl.arange(0, {length})"
        index = self.assign("i", f"{self.make_signed_number()} + {iota}")
        values = self.assign("v", f"tl.load({source} + {index} % {end})")
        self.emit(f"tl.store({target} + pid * {length} + {iota}, {values}, {index} < {end})")
