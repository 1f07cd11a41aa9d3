"""Prints docs/reference.md, from the TableGen files that define the ops and the passes."""

import json
import subprocess
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LLVM = Path("/usr/lib/llvm-22")
INCLUDE = Path(__file__).resolve().parents[1] / "include"
PREFACE = """# Ops and passes

`make format` writes this page from the `.td` files in `include/tegula/Dialect`.
Each pass is an option of `tegula-opt`. [Architecture](architecture.md) says how they fit together."""

Record = dict[str, Any]


def read_records(path: Path) -> dict[str, list[Record]]:
    """The records of each class that Tegula's own files define, in the order of their source."""
    command = [LLVM / "bin" / "llvm-tblgen", "--dump-json", f"-I{INCLUDE}", f"-I{LLVM / 'include'}", path]
    records = json.loads(subprocess.check_output(command))
    own = {file.name for file in path.parent.glob("*.td")}

    def get_location(record: Record) -> tuple[str, int]:
        file, line = record["!locs"][0].split(":")
        return file, int(line)

    def is_own(record: Record) -> bool:
        prefix = record["!name"].partition("_")[0]
        return get_location(record)[0] in own and prefix in (record["!name"], path.parent.name)

    return {
        kind: sorted(filter(is_own, map(records.get, names)), key=get_location)
        for kind, names in records["!instanceof"].items()
    }


def format_entry(heading: str, record: Record, *details: str) -> Iterator[str]:
    summary = record["summary"]
    yield from (heading, f"{summary[0].upper()}{summary[1:]}.", *details)
    yield textwrap.dedent(record["description"]).strip()


def format_signature(op: Record) -> str:
    arguments, results = (
        ", ".join(f"`{name}`" for _, name in op[part]["args"]) for part in ("arguments", "results")
    )
    return " ".join([f"Arguments: {arguments}."] * bool(arguments) + [f"Results: {results}."] * bool(results))


def describe_dialect(directory: Path) -> Iterator[str]:
    records = read_records(directory / "Ops.td")
    (dialect,) = records["Dialect"]
    name = dialect["name"]
    yield from format_entry(f"## The `{name}` dialect", dialect)
    for kind, sigil in (("TypeDef", "!"), ("AttrDef", "#")):
        for record in records[kind]:
            yield from format_entry(f"### `{sigil}{name}.{record['mnemonic']}`", record)
    for op in records["Op"]:
        yield from format_entry(f"### `{name}.{op['opName']}`", op, format_signature(op))
    yield f"## Passes of the `{name}` dialect"
    for record in read_records(directory / "Passes.td")["PassBase"]:
        yield from format_entry(f"### `--{record['argument']}`", record)


if __name__ == "__main__":
    parts = [
        part
        for directory in sorted(INCLUDE.glob("tegula/Dialect/*/"))
        for part in describe_dialect(directory)
    ]
    print(PREFACE, *filter(None, parts), sep="\n\n")
