"""A generated kernel with its launches."""

import linecache
import math
import textwrap
import zlib
from dataclasses import dataclass, field, fields, replace

import tegula
from fuzz import arguments as argument_types
from fuzz.arguments import Constant
from fuzz.buffers import HostBuffers, TorchBuffers

OPTION_NAMES = ("num_warps", "num_stages", "general", "kernel_config")
FIRST_PROGRAM = "first_program"
"""A kernel with this parameter adds it to `program_id(0)`, so its grid can be split between launches."""


@dataclass(frozen=True)
class Case:
    body: str
    preamble: str
    """The rest of the kernel's module: functions and Python state."""
    arguments: dict
    grid: tuple
    options: dict
    state: dict = field(default_factory=dict)
    """Assignments to run in the module before each launch, as {target: value}."""
    changes: dict = field(default_factory=dict)
    """What differs at a second launch, for which the first one's code may be wrong. See `apply_changes`."""
    variant: dict = field(default_factory=dict)
    """Changes that must leave every bit of the results as it is."""
    oracle: str = "executor"
    """Equal values from the "executor" or the "reference", the reference's error "bounds", or "none"."""
    is_mutant: bool = False
    """Whether the kernel may be invalid or undefined."""
    split: int = 0
    """If not 0, the programs from this index on axis 0 run in a launch of their own."""
    plan_seed: int = 0
    """If not 0, selects the other plans and variants that also run the kernel. See `plans.py`."""

    @property
    def parameters(self):
        return [name for name in self.arguments if not name.startswith("_")]

    @property
    def source(self):
        signature = ", ".join(
            name + ": tl.constexpr" * isinstance(self.arguments[name], Constant) for name in self.parameters
        )
        kernel = f"@tegula.jit\ndef kernel({signature}):\n{textwrap.indent(self.body, '    ')}\n"
        return f"{self.preamble}\n\n\n{kernel}" if self.preamble else kernel

    def __str__(self):
        """Python that `load` reads back."""
        arguments = "".join(f"        {name!r}: {value},\n" for name, value in self.arguments.items())
        values = {each.name: getattr(self, each.name) for each in fields(self)[3:]}
        rest = "".join(
            f"    {name}={value!r},\n" for name, value in values.items() if value or name == "options"
        )
        return f"{self.source}\n\nLAUNCH = dict(\n    arguments={{\n{arguments}    }},\n{rest})\n"

    @staticmethod
    def load(text):
        source, launch = text.split("LAUNCH = ")
        preamble, kernel = source.split("@tegula.jit\ndef kernel(")
        body = textwrap.dedent(kernel.split("):\n", 1)[1]).strip()
        return Case(body, preamble.strip(), **eval(launch, dict(vars(argument_types))))

    def apply_changes(self, changes):
        """The keys of `changes` are "grid", "split", launch options, targets in `state` and arguments."""

        def select(names):
            return {name: value for name, value in changes.items() if name in names}

        return replace(
            self,
            arguments=self.arguments | select(self.arguments),
            options=self.options | select(OPTION_NAMES),
            state=self.state | select(self.state),
            **select(("grid", "split")),
        )

    def list_launches(self):
        return [self, self.apply_changes(self.changes)] if self.changes else [self]

    def load_module(self):
        """The globals of a fresh copy of the kernel's module."""
        file = f"<kernel {zlib.crc32(self.source.encode()):08x}>"
        linecache.cache[file] = len(self.source), None, self.source.splitlines(keepends=True), file
        module = {"tegula": tegula, "tl": tegula.language, "math": math, "__name__": "generated"}
        exec(compile(self.source, file, "exec"), module)
        return module

    def assign_state(self, module):
        for target, value in self.state.items():
            exec(f"{target} = {value!r}", module)

    def make_arguments(self, module, buffers):
        values = {name: buffers.make_argument(name) for name in self.parameters}
        return {name: eval(v.code, module) if isinstance(v, Constant) else v for name, v in values.items()}

    def run(self, module, backend, buffers=None):
        """Returns the checked elements of every array after the launch."""
        return self.run_kernel(module, backend, buffers)[1]

    def run_kernel(self, module, backend, buffers=None):
        """Returns the result of the launch, and what `run` returns."""
        buffers = buffers or (TorchBuffers if backend.is_gpu else HostBuffers)(self.arguments)
        self.assign_state(module)
        values, (size, *other_sizes) = self.make_arguments(module, buffers), self.grid
        for first, end in ((0, self.split), (self.split, size)) if self.split else ((0, size),):
            values |= {FIRST_PROGRAM: first} if FIRST_PROGRAM in values else {}
            grid = (end - first, *other_sizes)
            kernel = backend.launch(module["kernel"], grid, *values.values(), **self.options)
        return kernel, buffers.read_arrays()
