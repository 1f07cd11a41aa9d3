"""Runs the tools of each lit test's first command on mutated copies of its input. None may crash.

Usage: mutate.py DIRECTORY COPY_COUNT
"""

import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

TOKENS = [
    r"%\w+", r"\d+", r"(?:bf|f|i)\d+\b", r"\w+\.\w+", r"tensor<[^<>]*>", r"[#!]\w+\b(?!\.)",
    r"(?m:^  +\S.*$)", r"\b(?:fma|mma_sync|wgmma|cp_async_\w+|tma|register_staged)\b",
]  # fmt: skip
EXTREMES = ["0", "1", "-1", "3", "64", "2147483647", "99999999999999999999", "i4", "tma", "wgmma", ""]
SEPARATOR = "// -----"


def mutate(text, rng):
    """Replaces a token, once or everywhere, by another of its kind, so that much of the result parses."""
    if not (found := list(re.finditer(rng.choice(TOKENS), text))):
        return text
    token = rng.choice(found)
    new = rng.choice(EXTREMES) if rng.random() < 0.2 else rng.choice(found)[0]
    if rng.random() < 0.4:
        return text.replace(token[0], new)
    return text[: token.start()] + new + text[token.end() :]


def run_tool(command, texts):
    command, text = [*command, "--split-input-file"], f"\n{SEPARATOR}\n".join(texts)
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)


def find_crash(command, texts):
    result = run_tool(command, texts)
    has_exited_normally = result.returncode in (0, 1) and not re.search("Sanitizer|LLVM ERROR", result.stderr)
    return "" if has_exited_normally else result.stderr


def list_commands(source):
    line = re.search(r"RUN: (tegula-\w+ %s.*)", source)
    for stage in line[1].split("|") if line else []:
        if stage.strip().startswith("tegula-"):
            yield shlex.split(re.sub(r"%s|--split-input-file|--verify-diagnostics\S*|\\", "", stage))


def main(directory, copy_count):
    failures = 0
    for test in sorted(Path(directory).rglob("*.mlir")):
        source, rng = test.read_text(), random.Random(test.name)
        for command in list_commands(source):
            parts = [re.sub(r"//.*", "", part) for part in source.split(SEPARATOR)]
            texts = [mutate(rng.choice(parts), rng) for _ in range(int(copy_count))]
            if find_crash(command, texts):
                text = next((text for text in texts if find_crash(command, [text])), "")
                print(
                    f"{shlex.join(command)} crashes on this copy of {test}:",
                    text,
                    find_crash(command, [text]),
                )
                failures += 1
            source = run_tool(command, parts).stdout
    return failures


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
