"""Queries on Python syntax trees."""

import ast


def find_names(node, context=ast.expr_context):
    return {
        name.id for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, context)
    }


def iterate_blocks(node):
    """Every list of statements inside `node`."""
    for parent in ast.walk(node):
        if isinstance(parent, ast.stmt):
            yield from filter(None, (getattr(parent, "body", None), getattr(parent, "orelse", None)))


def get_defined_names(statement):
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    return find_names(statement, ast.Store) if isinstance(statement, ast.Assign) else set()


def find_reachable_definitions(statements, names):
    """The top-level `statements` that define `names`, or a global that those definitions read."""

    def find_globals(statement):
        if not isinstance(statement, ast.FunctionDef):
            return find_names(statement, ast.Load)
        parameters = {argument.arg for argument in statement.args.args}
        return find_names(statement) - find_names(statement, ast.Store) - parameters

    while True:
        reachable = [statement for statement in statements if get_defined_names(statement) & names]
        if (used := names.union(*map(find_globals, reachable))) == names:
            return reachable
        names = used
