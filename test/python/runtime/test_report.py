"""The parts of `tegula explain`: a launch's work, the links to the source, and the diagrams."""

import re
from pathlib import Path

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.runtime.jit import PREPARE
from tegula.tools import diagrams
from tegula.tools.listing import Line, list_source_locations, stage_lines
from tegula.tools.roofline import work_of


@tegula.jit
def triangle(X, Out, TripCount):
    offsets = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for iteration in range(tl.program_id(0) if TripCount is None else tl.load(TripCount)):
        x = tl.load(X + iteration * 4096 + offsets)
        total += tl.dot(x, x)
    tl.store(Out + tl.program_id(0) * 4096 + offsets, total)


def test_work_follows_the_control_flow_and_touches_nothing():
    x, out = np.ones((4, 4096), np.float16), np.ones((5, 4096), np.float32)

    def work(*arguments):
        return work_of(triangle.run(*arguments, grid=(5,), warmup=PREPARE))

    flops = (0 + 1 + 2 + 3 + 4) * 2 * 64**3
    assert work(x, out, None) == (flops, 2 * flops, x.nbytes + out.nbytes)
    assert work(np.ones((100, 4096), np.float32), out, None) == (flops, 4 * flops, 10 * 4096 * 4 + out.nbytes)
    assert work(x, out, np.ones(1, np.int32)) is None
    assert (out == 1).all()


@pytest.fixture
def kernel():
    plan = {"warp_specialize": 1, "tma_load": 1}
    return triangle.warmup(tl.float16, tl.float32, None, grid=(5,), target="sm_90", kernel_config=plan)


@pytest.mark.parametrize(
    ("stage", "dot"),
    [("tile", "tile.dot"), ("gpu", "tgpu.mma "), ("llir", "mma_async"), ("ptx", "mma_async")],
)
def test_every_stage_leads_back_to_the_source(kernel, stage, dot):
    locations = {line.locations[0] for line in stage_lines(kernel, stage) if dot in line.text}
    assert locations == {list_source_locations(kernel)[5]}


def find_texts(markup, tag):
    return re.findall(f"<{tag}[^>]*>([^<]*)</{tag}>", "".join(markup))


def test_schedule_has_the_steps_of_both_partitions(kernel):
    *pipelines, producer, consumer = diagrams.draw_schedule(stage_lines(kernel, "gpu"), lambda *lines: "")
    assert find_texts(pipelines, "b") == ["pipeline 1 (tma)"] and set(find_texts(pipelines, "li")) == {
        "64x64xf16"
    }
    assert find_texts(producer, "li") == ["fill pipeline 1"]
    assert find_texts(consumer, "li")[:2] == ["wait for pipeline 1", "dot"]


def test_layout_shows_each_owner_once():
    ir = [
        "#layout = #tgpu.layout<2, 4, 8, 16, 32, 128, 0>",
        "%0 = tgpu.load %p : !tile.ptr<f32> -> tensor<32x6xf32, #layout>",
    ]
    (figure,) = diagrams.draw_layouts([Line(text, []) for text in ir], lambda *lines: "")
    warps, lanes = figure.split("</table>")[:2]
    assert find_texts(warps, "td") == ["0", "1"] and "16x8; 2 warps hold each" in warps
    assert find_texts(lanes, "td") == list(map(str, range(32))) and lanes.count("<tr>") == 8


def test_the_ops_that_diagrams_match_exist():
    """The reference is generated from the dialects' definitions."""
    reference = (Path(__file__).parents[3] / "docs/reference.md").read_text()
    assert diagrams.OP_NAMES - set(re.findall(r"### `(.*)`", reference)) == {"scf.for"}
