"""Makes a failing kernel smaller, a statement at a time."""

import ast
import re
from dataclasses import replace

from fuzz.arguments import Alias, Constant, PointerTable
from fuzz.case import OPTION_NAMES
from fuzz.syntax import find_names, find_reachable_definitions


def list_replacements(statement):
    """What might replace a statement: nothing, one of its blocks, or a copy of one operand."""
    yield []
    if isinstance(statement, ast.For):
        yield [*ast.parse(f"{ast.unparse(statement.target)} = tl.program_id(0) * 0").body, *statement.body]
    elif isinstance(statement, ast.If):
        yield from filter(None, (statement.body, statement.orelse))
    elif isinstance(statement, ast.Assign) and not isinstance(statement.value, ast.Name):
        for name in sorted(find_names(statement.value)):
            if re.fullmatch(r"(v|total|state)\d+", name):
                yield ast.parse(f"{ast.unparse(statement.targets[0])} = {name}").body


def is_required(statement, is_in_while):
    """Without its update a `while` loop may never end, and without a flag or a barrier a kernel may race."""
    first_line = ast.unparse(statement).partition("\n")[0]
    pattern = r"(while )?(tl\.\w+\(F\d|observed)|tl\.debug_barrier" + r"|iteration\d+ \+=" * is_in_while
    return re.match(pattern, first_line)


def simplify(block, is_accepted, is_in_while=False):
    """Edits `block` in place, last statement first, and keeps each edit after which `is_accepted()`."""
    for index in reversed(range(len(block))):
        statement = block[index]
        if is_required(statement, is_in_while):
            continue
        for replacement in list_replacements(statement):
            block[index : index + 1] = replacement
            if is_accepted():
                break
            block[index : index + len(replacement)] = [statement]
        else:
            for inner in ("body", "orelse"):
                simplify(getattr(statement, inner, []), is_accepted, isinstance(statement, ast.While))


def replace_source(case, body, preamble):
    """`case` with other syntax trees, less the arguments, definitions and state that they do not use."""
    used = find_names(body) | {"grid", "split", *OPTION_NAMES}
    for name, value in [*case.arguments.items(), *case.changes.items()]:
        if name in used and isinstance(value, Alias | PointerTable | Constant):
            used.add(value.code if isinstance(value, Constant) else value.name)
    definitions = ast.Module(find_reachable_definitions(preamble.body, used), [])
    used |= {name for name in find_names(definitions) if name.startswith("STATE")}
    tables = {
        table: {key: value for key, value in getattr(case, table).items() if re.match(r"\w+", key)[0] in used}
        for table in ("arguments", "state", "changes", "variant")
    }
    return replace(case, body=ast.unparse(body), preamble=ast.unparse(definitions), **tables)


def shrink(case, fails):
    """A case that `fails` still holds for, and from which no single statement can go."""
    for change in ({"changes": {}}, {"variant": {}}, {"plan_seed": 0}):
        if (simpler := replace(case, **change)) != case and fails(simpler):
            case = simpler
    body, preamble, previous = ast.parse(case.body), ast.parse(case.preamble), None
    functions = [node.body for node in preamble.body if isinstance(node, ast.FunctionDef) and case.is_mutant]
    while case != previous:
        previous = case
        for block in (body.body, *functions):
            simplify(block, lambda case=case: fails(replace_source(case, body, preamble)))
        case = replace_source(case, body, preamble)
    for name in list(case.variant):
        if fails(simpler := replace(case, variant={k: v for k, v in case.variant.items() if k != name})):
            case = simpler
    for changes in ({"grid": (1,)}, {"num_stages": 1}, {"num_warps": 4}, {"general": False}):
        if (simpler := case.apply_changes(changes)) != case and fails(simpler):
            case = simpler
    return case
