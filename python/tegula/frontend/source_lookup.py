"""Finding the text that a function was compiled from."""

from __future__ import annotations

import bisect
import contextlib
import dis
import functools
import inspect
import io
import linecache
import os
import re
import sys
import textwrap
import tokenize
import traceback
import types
import unicodedata
from collections.abc import Callable, Iterator

from tegula import _C
from tegula.errors import CompilationError
from tegula.frontend.source import Source

_compiled_strings: list[bytes] = _C.record_compiled_strings()
_CALL_PLUMBING = ("PUSH_NULL", "EXTENDED_ARG")
_JUMPS = (*dis.hasjrel, *dis.hasjabs)


def make_source_reader(function: types.FunctionType) -> Callable[[], Source]:
    """Takes hold of the text now, before its file can change, and leaves the parsing for later."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines, first = linecache.getlines(code.co_filename, function.__globals__), code.co_firstlineno
    # Python 3.13 files the text of `-c` under the name that every `exec` has too.
    if not lines or code.co_filename == "<string>":
        lines, first = next(_find_definitions(code), ([], first))
    return functools.partial(_parse_source, function.__name__, code, lines, first)


def _parse_source(name: str, code: types.CodeType, lines: list[str], first: int) -> Source:
    if first > len(lines):
        raise CompilationError(
            f"Python has not kept the source of `{name}`, from {code.co_filename}; "
            "put it in a file, or pass it to `python -c` or to `exec`"
        )
    with contextlib.suppress(SyntaxError, tokenize.TokenError):
        source = Source(
            name, code.co_filename, code.co_firstlineno, "".join(inspect.getblock(lines[first - 1 :]))
        )
        if source.tree.name == code.co_name:
            return source
    raise CompilationError(
        f"{code.co_filename}:{first} does not hold the definition of `{name}`; "
        "if the file has changed since it was imported, import it again"
    )


def _list_candidate_texts() -> Iterator[str]:
    """Where code with no file may have come from: `exec`, `python -c`, the prompt, standard input."""
    yield from (text.decode("utf-8-sig", "replace") for text in _compiled_strings[::-1])
    yield from sys.orig_argv
    if history := sys.modules.get("readline"):
        entered = [history.get_history_item(i + 1) or "" for i in range(history.get_current_history_length())]
        starts = [i for i, line in enumerate(entered) if line.startswith("def ")]
        yield from (
            "".join(inspect.getblock([f"{line}\n" for line in entered[i:]])) for i in reversed(starts)
        )
    with contextlib.suppress(OSError):  # A pipe cannot be read again.
        yield os.pread(0, os.fstat(0).st_size, 0).decode("utf-8-sig", "replace")
    # The text that first imported this package was compiled before the recording began.
    for frame, _ in traceback.walk_stack(sys._getframe()):
        for value in (*frame.f_locals.values(), *frame.f_globals.values(), *frame.f_code.co_consts):
            if isinstance(value, str):
                yield textwrap.dedent(value)


def _find_definitions(code: types.CodeType) -> Iterator[tuple[list[str], int]]:
    """The lines of each text that compiles to `code`, and the number of its first one."""
    for text in _list_candidate_texts():
        if not re.search(rf"def\s+{re.escape(code.co_name)}", unicodedata.normalize("NFKC", text)):
            continue
        try:
            module = compile(text, code.co_filename, "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            continue
        for candidate in _list_nested_code(module):
            if _normalize_bytecode(candidate) == _normalize_bytecode(code):
                yield io.StringIO(text, newline=None).readlines(), candidate.co_firstlineno


def _list_nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _list_nested_code(constant)


def _normalize_bytecode(code: types.CodeType) -> object:
    """What a function does, wherever it stands. How a method is called depends on the imports around it."""
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _CALL_PLUMBING]
    offsets = [each.offset for each in instructions]
    operands = [
        bisect.bisect_left(offsets, each.argval) if each.opcode in _JUMPS else each.argval
        for each in instructions
    ]
    operands = [
        _normalize_bytecode(each) if isinstance(each, types.CodeType) else repr(each) for each in operands
    ]
    return (
        code.co_name,
        code.co_varnames,
        [
            each.opname.replace("LOAD_METHOD", "LOAD_ATTR").replace("METHOD", "FUNCTION")
            for each in instructions
        ],
        operands,
    )
