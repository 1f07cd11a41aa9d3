"""Damaged PTX gives errors, never crashes. MANGLED_ROUNDS makes the search longer."""

import os
import random
import re

import numpy as np
import pytest
from simulator.programs import PROGRAMS, Program
from simulator.test_instructions import VALUES

from tegula.errors import ExecutionError

ROUNDS = int(os.environ.get("MANGLED_ROUNDS", "1"))
NUMBERS = [0, 1, -1, 2, 3, 7, 16, 33, 64, 255, 4096, 65537, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, 2**64]


def mutate(text, rng):
    """Mostly replaces a token by one of its own kind, so that many results get past the parser."""
    tokens = re.findall(r"\s+|\d+|[%.]?[A-Za-z_]\w*|%\d+|.", text)
    solid = [i for i, token in enumerate(tokens) if not token.isspace()]
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, choice = rng.choice(solid), rng.random()
        if tokens[at].isdigit():
            tokens[at] = str(rng.choice(NUMBERS))
        elif choice < 0.8:
            tokens[at] = rng.choice([t for t in tokens if t[:1] == tokens[at][:1]])
        elif choice < 0.98:
            tokens[at] = rng.choice(["", tokens[at] * 2, tokens[rng.choice(solid)]])
        else:
            return "".join(tokens[:at])
    return "".join(tokens)


SCALARS = Program("scalars", "\n".join(body for body, _ in VALUES), np.zeros(1), options={"races": "none"})


@pytest.mark.parametrize("program", [*PROGRAMS, SCALARS], ids=lambda program: program.name)
def test_mutated_ptx(program):
    rng, errors, count = random.Random(program.name), 0, 200 * ROUNDS
    for seed in range(count):
        try:
            program.run(program.body, lambda ptx: mutate(ptx, rng), seed=seed, instruction_limit=20000)
        except ExecutionError:
            errors += 1
    assert 0 < errors < count
