"""A function's syntax tree, and pointing into it."""

from __future__ import annotations

import ast
import linecache
import os
import re
import textwrap
import unicodedata

from tegula.errors import CompilationError


class Source:
    """The text of one function. Positions in `tree` count from the start of `text`."""

    def __init__(
        self, name: str, file: str, first_line: int, text: str, is_replacement: bool = False
    ) -> None:
        self.name, self.file, self.text = name, file, text
        self.is_replacement = is_replacement
        """Whether the text was assigned, so that the function's bytecode does not correspond to it."""
        self.encoded_file = os.fsencode(file)
        self._lines = text.split("\n")
        # An indented definition parses inside a block, which leaves its columns and its strings alone.
        # A form feed resets the indentation.
        indented = re.match(r"[ \t\f]*[ \t](?![ \t\f])", text)
        statements = ast.parse(f"if 1:\n{text}" if indented else f"\n{text}").body
        node = statements[0] if statements else None
        node = node.body[0] if isinstance(node, ast.If) else node
        if not isinstance(node, ast.FunctionDef):
            raise CompilationError(f"{file}:{first_line}: a kernel must be defined with `def`")
        self.tree: ast.FunctionDef = node
        self.line_offset: int = first_line - 2

    def get_definition(self) -> str:
        """The text from `def` on, without decorators or indentation."""
        return textwrap.dedent("\n".join(self._lines[self.tree.lineno - 2 :]))

    def format_excerpt(self, node: ast.stmt | ast.expr) -> str:
        """The location of `node`, its first line, and carets under it."""
        line = self._lines[node.lineno - 2].encode()
        end = node.end_col_offset if node.end_lineno == node.lineno else len(line)
        before, marked = line[: node.col_offset].decode(), line[node.col_offset : end].decode()
        location = f"{self.file}:{node.lineno + self.line_offset}:{len(before) + 1}"
        carets = " " * _get_display_width(before.lstrip()) + "^" * max(1, _get_display_width(marked))
        return f"{location}: in {self.name}\n    {line.decode().strip().expandtabs(1)}\n    {carets}"


def with_excerpts(message: str) -> str:
    """Puts the source line, with carets, under each line of `message` that starts with its location."""

    def extend(found: re.Match[str]) -> str:
        line = linecache.getline(found[1], int(found[2])).strip().expandtabs(1)
        return f"{found[0]}\n    {line}\n    {'^' * _get_display_width(line)}" if line else found[0]

    return re.sub(r"(?m)^(.+?):(\d+): .*", extend, message)


def get_dotted_name(node: ast.AST) -> tuple[str, ...]:
    """The parts of `a.b.c`; none for any other expression."""
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    return (node.id, *reversed(attributes)) if isinstance(node, ast.Name) else ()


def _get_display_width(text: str) -> int:
    """The columns that `text` takes in a terminal."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
