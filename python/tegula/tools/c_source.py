"""A kernel's variants as C: the cubins as data, and each launch plan as straight-line code."""

from __future__ import annotations

import json
import string
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any

from tegula.runtime import CompiledKernel
from tegula.tools.c_names import make_unique_identifier

_LEAVES = (
    "INT64_C({})",
    "a[{}].bits",
    "a[{}].begin",
    "a[{}].end",
    "grid[{}]",
    "kernel->processors",
    "kernel->max_cluster_size",
)
_OPERATIONS = (
    "WRAP({0}, +, {1})",
    "WRAP({0}, -, {1})",
    "WRAP({0}, *, {1})",
    "quotient({0}, {1})",
    "WRAP({0}, -, WRAP(quotient({0}, {1}), *, {1})) * ({1} != 0)",
    "{0} < {1} ? {0} : {1}",
    "{0} < {1} ? {1} : {0}",
    "{0} & {1}",
    "{0} | {1}",
    "{0} == {1}",
    "{0} < {1}",
    "WRAP({0}, <<, 64 - {1}) >> (64 - {1})",
)
"""With `_LEAVES` before them, in the order of `HostNode::Kind`."""

_TENSOR_MAP_BYTES = 128
_SCALARS = {
    "u1": "bool",
    "i1": "bool",
    "fp16": "uint16_t",
    "bf16": "uint16_t",
    "fp32": "float",
    "fp64": "double",
}


def _c_type(name: str) -> str:
    if name.startswith("*"):
        return "tegula_array"
    return _SCALARS.get(name) or f"{'u' * (name[0] == 'u')}int{name[1:]}_t"


def _argument(type: str, name: str) -> str:
    """The initialiser of a `struct argument`."""
    if type.startswith("*"):
        return f"{{{name}.data, {name}.data, {name}.data + {name}.bytes}}"
    if "p" in type or type == "bf16":
        return f"{{bits_of(&{name}, sizeof {name}), 0, 0}}"
    return f"{{{name if _c_type(type) == 'bool' else f'(int{type[1:]}_t){name}'}, 0, 0}}"


def _node(kind: int, lhs: int, rhs: int) -> str:
    if kind >= len(_LEAVES):
        return _OPERATIONS[kind - len(_LEAVES)].format(f"n[{lhs}]", f"n[{rhs}]")
    return "INT64_MIN" if lhs == -(2**63) else _LEAVES[kind].format(lhs)


def _list(items: Sequence[object], form: str = "{}") -> str:
    return "{" + (", ".join(map(form.format, items)) or "0") + "}"


def _plan_statements(position: int, plan: dict[str, Any]) -> Iterator[str]:
    yield f"int64_t n[{len(plan['nodes'])}];"
    yield from (f"n[{index}] = {_node(*node)};" for index, node in enumerate(plan["nodes"]))
    yield from (f"if (!n[{guard}]) return false;" for guard in plan["guards"])
    yield from (f"if (needs_hints && !n[{hint}]) return false;" for hint in plan["hints"])
    for index, (width, swizzle, base, extents, strides, box) in enumerate(plan["tensor_maps"]):
        yield f"CUtensorMap map{index};"
        yield (
            f"*result = encode(&map{index}, CU_TENSOR_MAP_DATA_TYPE_UINT{8 * width}, "
            f"CU_TENSOR_MAP_SWIZZLE_{f'{swizzle}B' if swizzle else 'NONE'}, n[{base}], {len(extents)}, "
            f"(cuuint64_t[]){_list(extents, 'n[{}]')}, (cuuint64_t[]){_list(strides, 'n[{}]')}, "
            f"(cuuint32_t[]){_list(box)});"
        )
        yield "if (*result != CUDA_SUCCESS) return true;"
    sources = [
        f"&map{source}" if size == _TENSOR_MAP_BYTES else f"&n[{source}]"
        for size, source in plan["parameters"]
    ]
    yield (
        f"*result = submit(kernel, {position}, stream, (int64_t[]){_list(plan['blocks'], 'n[{}]')}, "
        f"(void *[]){_list(sources)});"
    )
    yield "return true;"


def _fill(template: str, **values: object) -> str:
    return string.Template(resources.files("tegula.tools").joinpath(template).read_text()).substitute(values)


class CSource:
    """The variants share a specialization and a target, and are tried in order."""

    def __init__(self, name: str, variants: Sequence[CompiledKernel]) -> None:
        self.name, self.variants = name, variants
        specialization = variants[0].specialization
        taken: list[str] = []
        names = [
            make_unique_identifier(f"arg_{parameter}", taken) for parameter in specialization.leaf_parameters
        ]
        self._leaves = list(zip(specialization.leaf_types, names, strict=True))
        self._parameters = "".join(f",\n    {_c_type(type)} {name}" for type, name in self._leaves)

    def description(self) -> str:
        kernel = self.variants[0]
        types = ", ".join(kernel.specialization.leaf_types)
        capability = kernel.target.assembler_capability
        return f"{kernel.name}({types}) on sm_{capability} with {kernel.specialization.settings()}"

    def header(self) -> str:
        # The description has the user's text, which as a quoted string cannot end its comment.
        about, count = json.dumps(self.description()), len(self.variants)
        return _fill("export.h.in", name=self.name, about=about, count=count, parameters=self._parameters)

    def _list_attempts(self) -> Iterator[str]:
        """First the specialized variants whose hints hold, then any variant whose guards hold."""
        for needs_hints in (True, False):
            for index, variant in enumerate(self.variants):
                plan = variant.record["plan"]
                if not needs_hints or plan["guards"] or plan["hints"]:
                    yield f"plan{index}(kernel, stream, grid, a, {str(needs_hints).lower()}, &result)"

    def body(self) -> str:
        cubins, table, plans = [], [], []
        for position, variant in enumerate(self.variants):
            plan, rows = variant.record["plan"], range(0, len(variant.cubin), 24)
            data = "\n".join("".join(f"{byte}," for byte in variant.cubin[row : row + 24]) for row in rows)
            cubins.append(f"static const _Alignas(16) unsigned char cubin{position}[] = {{\n{data}\n}};")
            names = ("threads", "shared_bytes", "cluster_size", "cooperative", "dependent_launch")
            table.append(
                _list([f"cubin{position}", json.dumps(plan["entry"]), *(int(plan[n]) for n in names)])
            )
            statements = "".join(f"  {statement}\n" for statement in _plan_statements(position, plan))
            plans.append(f"static bool plan{position}(PLAN_PARAMETERS) {{\n{statements}}}")
        return _fill(
            "export.c.in",
            name=self.name,
            parameters=self._parameters,
            cubins="\n\n".join(cubins),
            variants=",\n    ".join(table),
            plans="\n\n".join(plans),
            arguments=_list([_argument(*leaf) for leaf in self._leaves] or ["{0, 0, 0}"]),
            attempts=" ||\n         ".join(self._list_attempts()),
        )
