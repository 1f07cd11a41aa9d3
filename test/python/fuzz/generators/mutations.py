"""Realistic kernels with one or two random edits. Those that become invalid or undefined are discarded."""

import ast
import copy

from fuzz.arguments import Alias, Array
from fuzz.generators.corpus import CORPUS, read_definitions
from fuzz.generators.variants import choose_variant
from fuzz.generators.writer import Writer
from fuzz.syntax import find_names, iterate_blocks

MARGIN = 64
"""Elements on either side of each array, so that a mask which is slightly too wide stays in bounds."""
ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def is_call(node, *names):
    return isinstance(node, ast.Call) and ast.unparse(node.func) in names


def parse_expression(code):
    return ast.parse(code, mode="eval").body


class NodeReplacer(ast.NodeTransformer):
    def __init__(self, old_node, new_node):
        self.old_node, self.new_node = old_node, new_node

    def visit(self, node):
        return self.new_node if node is self.old_node else self.generic_visit(node)


class MutationGenerator(Writer):
    def __init__(self, seed, entry=None, mutation_count=None):
        super().__init__(seed)
        self.file, self.kernel_name, self.launch = entry or self.choice(CORPUS)
        self.mutation_count = self.random_choice(1, 1, 2) if mutation_count is None else mutation_count
        self.module = ast.parse(read_definitions(self.file, self.kernel_name))
        self.dot_type = self.random_choice("float16", "bfloat16")
        self.dtype = self.random_choice("float32", self.dot_type)
        self.distribution = self.random_choice(*["normal"] * 4, "special", "sentinels")
        self.oracle, self.change_probability = "bounds", 0

    def add_arrays(self, count, size, dtype=None, distribution=None):
        distribution = distribution or self.random_choice("normal", self.distribution)
        array = Array(dtype or self.dtype, (size + MARGIN,), (1,), 1, MARGIN, distribution=distribution)
        return [self.add_argument("X", array) for _ in range(count)]

    def add_indices(self, size, end):
        return self.add_argument("T", Array("int32", (size,), (1,), end - 1, minimum=0))

    def choose_node(self, predicate):
        functions = [node for node in self.module.body if isinstance(node, ast.FunctionDef)]
        nodes = [node for function in functions for node in ast.walk(function) if predicate(node)]
        return self.choice(nodes) if nodes else None

    def swap_operands(self):
        node = self.choose_node(
            lambda node: (
                isinstance(node, ast.BinOp | ast.Compare)
                or is_call(node, "tl.dot", "tl.where", "tl.maximum", "tl.minimum")
            )
        )
        if isinstance(node, ast.BinOp):
            node.left, node.right = node.right, node.left
        elif isinstance(node, ast.Compare):
            node.left, node.comparators[0] = node.comparators[0], node.left
        elif node:
            first = int(is_call(node, "tl.where"))
            node.args[first : first + 2] = node.args[first + 1], node.args[first]

    def negate_step(self):
        """Reverses a range, or turns an addition into a subtraction."""
        node = self.random_bool(0.6) and self.choose_node(lambda node: is_call(node, "range", "tl.range"))
        if node:
            bounds = [f"({ast.unparse(bound)})" for bound in node.args]
            start, end, step = [*["0"] * (len(bounds) == 1), *bounds, "1"][:3]
            last = self.random_choice(
                f"{end} - {step}", f"{start} + ({end} - {start} - 1) // {step} * {step}"
            )
            node.args = [parse_expression(code) for code in (last, f"{start} - 1", f"-{step}")]
        elif node := self.choose_node(lambda node: isinstance(getattr(node, "op", None), ast.Add | ast.Sub)):
            node.op = ast.Sub() if isinstance(node.op, ast.Add) else ast.Add()

    def move_store(self):
        """Moves or copies a store to a point of its function where all its names are defined."""
        stores = [
            (function, block, statement)
            for function in self.module.body
            for block in iterate_blocks(function)
            for statement in block
            if isinstance(statement, ast.Expr) and is_call(statement.value, "tl.store")
        ]
        if not stores:
            return
        function, source, store = self.choice(stores)
        required = find_names(store) & find_names(function, ast.Store)
        points = []

        def collect_points(block, defined):
            for index, statement in enumerate([*block, None]):
                if required <= defined and store not in block[max(index - 1, 0) : index + 1]:
                    points.append((block, index))
                if isinstance(statement, ast.For):
                    collect_points(statement.body, defined | find_names(statement.target))
                elif statement:
                    defined = defined | find_names(statement, ast.Store)

        collect_points(function.body, {argument.arg for argument in function.args.args})
        if not points:
            return
        block, index = self.choice(points)
        block.insert(index, copy.deepcopy(store))
        if self.random_bool(0.6) and len(source) > 1:
            source.remove(store)

    def alias_arguments(self):
        arrays = {name: value for name, value in self.arguments.items() if isinstance(value, Array)}
        targets = {value.name for value in self.arguments.values() if isinstance(value, Alias)}
        pairs = [
            (name, other)
            for name in arrays
            for other in arrays
            if name != other
            and name not in targets
            and arrays[name].dtype == arrays[other].dtype
            and arrays[name].shape <= arrays[other].shape
        ]
        if pairs:
            name, other = self.choice(pairs)
            self.arguments[name] = Alias(other, self.random_choice(0, 0, 0, 1, 8) * bool(arrays[other].start))

    def change_mask(self):
        node = self.choose_node(
            lambda node: isinstance(node, ast.Compare) and isinstance(node.ops[0], ORDERINGS)
        )
        if not node:
            return
        index, bound = (f"({ast.unparse(side)})" for side in (node.left, node.comparators[0]))
        condition = ast.unparse(node)
        code = self.random_choice(
            f"{index} <= {bound}",
            f"{index} < {bound} - {self.random_choice(1, 3, 8)}",
            f"{index} < {bound} // 2",
            f"({condition}) & ({index} >= {self.random_choice(1, 4, 16)})",
            f"({condition}) & ({index} % 3 != 1)",
            f"({condition}) | ({index} == {bound})",
        )
        self.module = NodeReplacer(node, parse_expression(code)).visit(self.module)

    def build_case(self):
        grid, arguments = self.launch(self)
        self.emit(f"{self.kernel_name}({', '.join(map(str, arguments))})")
        mutations = (
            self.swap_operands,
            self.negate_step,
            self.move_store,
            self.alias_arguments,
            self.change_mask,
        )
        mutants = set()
        while (
            len(mutants := mutants | {ast.unparse(self.module) + str(self.arguments)}) <= self.mutation_count
        ):
            self.choice(mutations)()
        self.preamble.append(ast.unparse(self.module))
        options = self.choose_options()
        self.variant = choose_variant(self, options) if self.random_bool(0.4) else {}
        return self.make_case(grid, options, is_mutant=self.mutation_count > 0)
