"""Locks, flags, grid barriers and branches on the thread index.

Every wait ends: a lock is released without conditions, a program waits only for an earlier one or at a
barrier among so few that all are resident, and no program returns before its last signal.
"""

from fuzz.arguments import Array
from fuzz.generators.writer import Writer

MAX_SYNCHRONIZED_PROGRAMS = 16
MAX_RESIDENT_PROGRAMS = 4
THREAD_INDEX = 'tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1)'


class Synchronization(Writer):
    may_have_returned = has_fixed_grid = False

    def add_flags(self, count):
        return self.add_argument("F", Array("int32", (count,), (1,), 0))

    def emit_optional_barrier(self):
        if self.random_bool(0.5):
            self.emit("tl.debug_barrier()")

    def emit_spin(self, read, test):
        if self.random_bool(0.7):
            with self.open_scope(f"while {read} {test}:"):
                return
        observed = self.assign("observed", read)
        with self.open_scope(f"while {observed} {test}:"):
            self.emit(f"{observed} = {read}")

    def emit_acquire(self, flag):
        """Changes nothing, and its result is unused."""
        self.emit(f"tl.atomic_{self.random_choice('add', 'or', 'max')}({flag}, 0, sem='acquire')")

    def emit_wait(self, flag, count):
        ordering = self.random_choice("acquire", "acq_rel", "relaxed", None, None)
        read = (
            f"tl.atomic_add({flag}, 0, sem={ordering!r})" if ordering else f"tl.load({flag}, volatile=True)"
        )
        self.emit_spin(read, f"< {count}")
        if ordering in ("relaxed", None):
            self.emit_acquire(flag)
        self.emit_optional_barrier()

    def emit_signal(self, flag):
        self.emit_optional_barrier()
        self.emit(f"tl.atomic_add({flag}, 1, sem={self.random_choice('release', 'release', 'acq_rel')!r})")

    def emit_critical_section(self, tile, get_pointers):
        lock, ordering = self.add_flags(1), self.random_choice("acquire", "acq_rel", "relaxed")
        attempt = self.random_choice(f"tl.atomic_cas({lock}, 0, 1", f"tl.atomic_xchg({lock}, 1")
        self.emit_spin(f"{attempt}, sem={ordering!r})", "!= 0")
        if ordering == "relaxed":
            self.emit_acquire(lock)
        self.emit(f"tl.store({get_pointers(0)}, tl.load({get_pointers(0)}) + {tile})")
        self.emit_optional_barrier()
        self.emit(f"tl.atomic_xchg({lock}, 0, sem='release')")

    def emit_chain(self, tile, get_pointers):
        """Each program adds to what its predecessor, or the first program, has published."""
        flags, total = self.add_flags(self.program_count), self.assign("total", tile)
        source = self.random_choice("(pid - 1)", "0")
        with self.open_scope("if pid > 0:"):
            self.emit_wait(f"{flags} + {source}", 1)
            self.emit(f"{total} += tl.load({get_pointers(source)})")
        self.emit(f"tl.store({get_pointers('pid')}, {total})")
        self.emit_signal(f"{flags} + pid")
        self.define(total, tile.shape, tile.dtype, tile.bound * self.program_count)

    def emit_grid_barrier(self, tile, get_pointers):
        counter, count = self.add_flags(1), self.make_number(self.program_count)
        self.emit(f"tl.store({get_pointers('pid')}, {tile})")
        self.emit_signal(counter)
        self.emit_wait(counter, count)
        self.define(f"tl.load({get_pointers(f'(pid + 1) % {count}')})", tile.shape, tile.dtype, tile.bound)

    def emit_synchronization(self):
        if len(self.scopes) > 1 or self.may_have_returned or self.program_count > MAX_SYNCHRONIZED_PROGRAMS:
            return
        self.has_fixed_grid = True
        self.require_reference()
        tile = self.fit(self.choose_tile(), self.random_choice("int32", "float32", "float16"), 50)
        buffer = self.add_argument("Y", Array(tile.dtype, (self.program_count, tile.size), (tile.size, 1), 2))
        indices = self.assign("i", f"tl.arange(0, {tile.size}).reshape({tile.shape})")
        protocols = [self.emit_critical_section, self.emit_chain]
        protocols += [self.emit_grid_barrier] * (self.program_count <= MAX_RESIDENT_PROGRAMS)
        self.choice(protocols)(tile, lambda row: f"{buffer} + {row} * {tile.size} + {indices}")

    def emit_thread_branch(self):
        """Thread 0 always takes the branch. Where others do too, their atomics are idempotent."""
        if len(self.scopes) > 1:
            return
        self.require_reference()
        cells, thread_count = self.add_flags(2 * self.program_count), self.random_choice(1, 1, 5, 32)
        thread = self.assign("thread", THREAD_INDEX)
        condition = self.random_choice(
            f"{thread} < {self.make_number(thread_count)}", f"{thread} // {thread_count} == 0"
        )
        with self.open_scope(f"if {condition}:"):
            for _ in range(self.randint(1, 3)):
                value = f"pid + {self.randint(1, 9)}"
                if self.random_bool(0.25):
                    self.emit(f"tl.store({cells} + 2 * pid + 1, {value})")
                    continue
                operation = (
                    self.random_choice("add.u32", "max.s32", "or.b32") if thread_count == 1 else "max.s32"
                )
                self.emit(
                    f'tl.inline_asm_elementwise("atom.global.sys.{operation} $0, [$1], $2;", "=r,l,r", '
                    f"[{cells} + 2 * pid, {value}], tl.int32, False, 1)"
                )
        self.emit("tl.debug_barrier()")
        self.define(f"tl.load({cells} + 2 * pid)", (), "int32", 4 * (self.program_count + 9))
