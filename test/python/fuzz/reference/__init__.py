"""An independent reference: runs a kernel's source as Python, on NumPy, and shares no code with Tegula.

Python's own control flow, ranges and globals stand in for the front end's. Integers wrap, except on their way
into an address. The reference does not infer which values are indices; the generators state it by a name.
A variable like `offset7` never wraps, not even in a comparison, and one like `hash7` always does.
"""

import ast
import collections
import functools
import itertools
import math
import re

import numpy as np

from fuzz.reference import language
from fuzz.reference.accesses import Accesses
from fuzz.reference.dtypes import DTYPES, int64
from fuzz.reference.errors import UndefinedError
from fuzz.reference.memory import Memory
from fuzz.reference.tensor import Tensor, to_tensor, tracks_errors

MAX_ITERATIONS = 5000
INVALID_SOURCE_ERRORS = (AttributeError, IndexError, NameError, OverflowError, TypeError, ValueError)


class Instrumenter(ast.NodeTransformer):
    """Routes assignments through `_assign` and counts iterations.

    The kernel becomes a generator that yields in each `while` loop, so that programs can wait for each other.
    """

    def visit_FunctionDef(self, node):
        is_kernel = node.name == "kernel"
        for loop in [loop for loop in ast.walk(node) if isinstance(loop, ast.For | ast.While)]:
            yields = is_kernel and isinstance(loop, ast.While)
            loop.body[:0] = ast.parse("yield " * yields + "_count_iteration()").body
        node.body += ast.parse("yield").body * is_kernel
        if any(ast.unparse(decorator) == "tegula.jit" for decorator in node.decorator_list):
            self.generic_visit(node)
        node.decorator_list = []
        return node

    def visit_Module(self, node):
        node.body = [self.visit(each) if isinstance(each, ast.FunctionDef) else each for each in node.body]
        return node

    def visit_Assign(self, node):
        return [node, *self.convert_targets(node.targets[0])]

    def visit_AugAssign(self, node):
        return [node, *self.convert_targets(node.target)]

    def convert_targets(self, target):
        names = [name.id for name in ast.walk(target) if isinstance(name, ast.Name)]
        return ast.parse("\n".join(f"{name} = _assign({name!r}, {name})" for name in names)).body


def convert_assigned_value(name, value):
    value = to_tensor(value) if type(value) in (int, float) else value
    if re.fullmatch(r"offset\d+", name):
        return Tensor(value.offsets, int64)
    return Tensor(value.data, value.dtype) if re.fullmatch(r"hash\d+", name) else value


@functools.lru_cache(1)
def compile_source(source):
    return compile(ast.fix_missing_locations(Instrumenter().visit(ast.parse(source))), "<reference>", "exec")


def run_programs(case, memory):
    iteration_numbers = itertools.count()
    program_ids = [ids[::-1] for ids in np.ndindex(case.grid[::-1])]

    def count_iteration():
        if next(iteration_numbers) > MAX_ITERATIONS:
            raise UndefinedError(f"the loops take more than {MAX_ITERATIONS} iterations")

    tl = Accesses(memory)
    vars(tl).update(vars(language) | DTYPES)
    tl.program_id = lambda axis: to_tensor((*program_ids[memory.program_index], 0, 0)[axis])
    tl.num_programs = lambda axis: to_tensor((*case.grid, 1, 1)[axis])
    module = {"tl": tl, "math": math, "range": language.range}
    module |= {"_assign": convert_assigned_value, "_count_iteration": count_iteration}
    exec(compile_source(case.source), module)
    case.assign_state(module)
    arguments = case.make_arguments(module, memory)
    programs = collections.deque((index, module["kernel"](**arguments)) for index in range(len(program_ids)))
    while programs:
        memory.program_index, program = programs.popleft()
        if next(program, StopIteration) is not StopIteration:
            programs.append((memory.program_index, program))


@np.errstate(all="ignore")
def run(case):
    """Returns the checked elements of every array after one launch, each as an array or an `Interval`."""
    tracks_errors.set(case.oracle == "bounds")
    memory = Memory(case.arguments)
    try:
        run_programs(case, memory)
    except INVALID_SOURCE_ERRORS as error:
        raise UndefinedError(f"{type(error).__name__}: {error}") from error
    return memory.read_arrays()
