"""The demo and the tutorials check their own results. They run on the GPU where there is one."""

import os
import runpy
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "python" / "examples"
SHOWN = {
    "demo.py": ["load goes through TMA", "matches float64"],
    "01_add.py": ["reads element 1000 of `X`"],
    "02_softmax.py": ["programs share a CTA"],
    "03_matmul.py": ["load goes through TMA", "not TMA", "iterations early"],
    "04_fused_epilogue.py": ["are right"],
    "05_attention.py": ["delayed by one iteration", "in pairs"],
    "06_fp8.py": ["worst row"],
    "07_finding_a_race.py": ["07_finding_a_race.py:"],
}


@pytest.mark.parametrize(
    "path", [EXAMPLES / "demo.py", *sorted(EXAMPLES.glob("tutorials/*.py"))], ids=lambda path: path.name
)
def test_runs_and_shows_what_it_says(path, capsys):
    pytest.importorskip("torch").manual_seed(0)
    with mock.patch.dict(os.environ):
        runpy.run_path(str(path), run_name="__main__")
    output = capsys.readouterr().out
    assert [words for words in SHOWN[path.name] if words not in output] == []


def test_first_kernel_of_the_manual(tmp_path, capsys):
    manual = (EXAMPLES.parents[1] / "docs" / "getting-started.md").read_text()
    (tmp_path / "first.py").write_text(manual.partition("```python")[2].partition("```")[0])
    runpy.run_path(str(tmp_path / "first.py"))
    assert "scale for sm_90" in capsys.readouterr().out


@pytest.mark.gpu
def test_served_model_agrees_with_the_host(rng):
    model = runpy.run_path(str(EXAMPLES / "serving" / "model.py"))
    features = rng.standard_normal((5, model["FEATURES"])).astype(np.float16)
    np.testing.assert_allclose(model["OnGPU"]()(features), model["OnHost"]()(features), rtol=5e-3)
