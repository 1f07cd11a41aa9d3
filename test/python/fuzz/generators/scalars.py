"""Integers that go negative or overflow, and that reach their uses through branches and loops."""

from dataclasses import dataclass

from fuzz.generators.python_state import read_python_state
from fuzz.generators.writer import Tile, Writer

INT32_MAX = 2**31 - 1
HASH_FACTORS = (1103515245, 747796405, -1640531535, 16777619, 1664525, 69069)


@dataclass(frozen=True)
class Scalar:
    """An int32 of either sign. One that `may_wrap` is never part of an address."""

    code: str
    may_wrap: bool


class Scalars(Writer):
    def __init__(self, seed):
        super().__init__(seed)
        self.pending_scalar = None
        """The next access must use this one."""

    def find_scalar(self, may_wrap):
        """The pending scalar, sometimes another visible one, or None."""
        if self.pending_scalar and self.pending_scalar.may_wrap == may_wrap:
            scalar, self.pending_scalar = self.pending_scalar, None
            return scalar.code
        visible = [each.code for scope in self.scopes for each in scope.scalars if each.may_wrap == may_wrap]
        return self.choice(visible) if visible and self.random_bool(0.2) else None

    def make_signed_number(self, negative_probability=0.7):
        """Of about the size of a tile, so that a tile which starts there is partly in bounds."""
        size = self.choice(self.sizes)
        magnitude = self.random_choice(0, 1, 4, size // 2, size, size - 1, max(size - 3, 0))
        if not self.random_bool(negative_probability):
            return self.make_number(magnitude, minimum=0)
        if self.random_bool(0.4):
            return self.make_number(-magnitude, minimum=-2 * magnitude)
        return self.random_choice("(-{})", "(-{})", "(pid % 3 - 1) * {}").format(
            self.make_number(magnitude, minimum=0)
        )

    def make_large_number(self):
        value = self.random_choice(2**30, 2**30, 2**29 + 8, 2**30 + 2**29, INT32_MAX - 40, 2**28, -(2**30))
        return self.make_number(value, minimum=min(value, 0))

    def update_scalar(self, scalar):
        name, step = (
            scalar.code,
            self.make_large_number() if scalar.may_wrap else self.make_signed_number(0.25),
        )
        updates = [f"+= {step}"] * 4 + [f"-= {step}", f"= {step} - {name}", f"= pid * 0 + {step}"]
        if scalar.may_wrap:
            updates += [f"= {name} * {self.choice(HASH_FACTORS)} + 12345", f"= {name} + {name} + {step}"]
        else:
            other = self.find_scalar(may_wrap=False) or "pid"
            updates += [
                f"= -{name}",
                f"= {name} // 2 + {step}",
                f"= tl.maximum({name}, {step})",
                f"= {other}",
            ]
        self.emit(f"{name} {self.choice(updates)}")

    def use_scalar(self, scalar):
        self.pending_scalar = scalar
        if self.random_bool(0.7):
            self.store(self.load(self.choose_shape(), self.choice(self.value_types), 50))
        else:
            self.pending_scalar = None
            tile = self.choose_tile()
            self.pending_scalar = scalar
            self.store(tile)
        self.pending_scalar = None

    def emit_carried_scalar(self):
        """A scalar that a branch or a loop changes, with accesses that use it inside and afterwards."""
        if len(self.scopes) > 2:
            return
        may_wrap = self.random_bool(0.35)
        start = (
            self.random_choice("0", "pid", self.make_large_number())
            if may_wrap
            else self.make_signed_number()
        )
        scalar = Scalar(self.assign("s", start), may_wrap)
        self.scopes[-1].scalars.append(scalar)
        self.require_reference()
        if self.random_bool(0.35):
            headers = [f"if {self.make_condition()}:", "else:"][: self.random_choice(1, 2)]
            contexts = map(self.open_scope, headers)
        else:
            contexts = [self.open_loop()]
        for context in contexts:
            with context as scope:
                if scope.iteration and self.random_bool(0.5):
                    self.use_scalar(scalar)
                self.emit_statements(self.random_choice(0, 0, 0, 1))
                if self.random_bool(0.2):
                    with self.open_scope(f"if {self.make_condition()}:"):
                        self.update_scalar(scalar)
                self.update_scalar(scalar)
        if self.random_bool(0.8):
            self.use_scalar(scalar)
        self.define(f"({scalar.code} + pid) % 1021", (), "int32", 1021)

    def make_hash(self, index, factor):
        """An int32 tile of pseudorandom bits."""
        self.require_reference()
        seed = self.find_scalar(may_wrap=True) or self.make_number(self.randrange(100), minimum=0)
        code = self.assign("hash", f"({index} + {seed}) * {factor} + 12345")
        return f"({code} ^ ({code} >> 15))" if self.random_bool(0.3) else code

    def make_hashed_index(self, index, size):
        """A hash of `index`, reduced to less than `size`. The literal factor marks it as a hash."""
        code, bit_mask = self.make_hash(index, self.choice(HASH_FACTORS)), 2 ** (size.bit_length() - 1) - 1
        return self.random_choice(
            f"{code} & {bit_mask}",
            f"({code} >> 26) & {bit_mask}",
            f"({code} % {size} + {size}) % {size}",
            f"tl.abs({code} // 8 % {size})",
            f"({code}.to(tl.uint32) % {size}).to(tl.int32)",
        )

    def make_wrapping_condition(self, start, size):
        """A condition on a counter that has overflowed, or on a hash of the indices; most often None."""
        iota = f"tl.arange(0, {size})"
        if counter := self.find_scalar(may_wrap=True):
            code = self.random_choice(
                f"({counter} + {iota})", f"({iota} + {counter})", f"({counter} - {iota})"
            )
        elif self.is_edge_case("hash"):
            index = self.random_choice(iota, f"{start} + {iota}")
            code = self.make_hash(index, self.make_number(self.choice(HASH_FACTORS)))
        else:
            return None
        tests = *[">= 0"] * 3, "> 0", "< 0", "> -1", f"< {2**30}", "% 3 != 1", "// 8 % 2 == 0"
        return f"({code} {self.choice(tests)})"

    def open_extreme_loop(self, iteration):
        """A range that ends so near a limit of int32 that its index overflows after the last iteration."""
        step, sign = self.random_choice(1, 16, 2**20, 2**28), self.random_choice(1, 1, -1)
        end = INT32_MAX - self.random_choice(0, 0, self.randrange(step))
        start = end - iteration.maximum * step - self.randint(1, step)
        bounds = ", ".join(self.make_number(sign * bound) for bound in (start, end, step))
        self.require_reference()
        self.emit(f"{iteration.code} = pid * 0")
        last = [f"{iteration.code} += 1"]
        last += [f"if {iteration.code} > {iteration.maximum + 2}:", "    break"] * self.random_bool(0.7)
        return self.open_scope(f"for {self.make_name('k')} in range({bounds}):", iteration, last)

    def emit_python_state(self):
        tile = self.fit(self.choose_tile(), "float32", 1000)
        code = f"{tile} + {read_python_state(self, *self.sample(range(9), 2))}"
        self.offer(Tile(self.assign("v", code), tile.shape, "float32", tile.bound + 8))
