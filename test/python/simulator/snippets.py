"""Runs a few lines of PTX in the simulator, inside an entry that declares what they need.

A snippet finds its arguments in `arg0` and up (the address of an array or of a tensor map), its thread in
`tid`, `lane` and `warp`, its block in `block`, and the start of shared memory in `smem`. `first` is true in
thread 0. The registers `r0`, `d0`, `h0` and `p0` and up are free, with 32, 64, 16 and 1 bits.
"""

from dataclasses import dataclass

import numpy as np

from tegula import _C

SEEDS = range(6)
CONSTANT = 0


@dataclass
class TensorMap:
    array: np.ndarray
    box: tuple[int, ...]
    swizzle: int = 0


def module(body, arguments=(), target="sm_90a", preamble="", attributes=""):
    is_map = [isinstance(argument, TensorMap) for argument in arguments]
    parameters = [
        f".param .align 64 .b8 a{i}[128]" if m else f".param .u64 a{i}" for i, m in enumerate(is_map)
    ]
    loads = [
        f"mov.b64 arg{i}, a{i}; cvta.param.u64 arg{i}, arg{i};" if m else f"ld.param.u64 arg{i}, [a{i}];"
        for i, m in enumerate(is_map)
    ]
    return f"""
.version 8.3
.target {target}
.address_size 64
.extern .shared .align 1024 .b8 dynamic[];
{preamble}
.visible .entry snippet({", ".join(parameters)}) {attributes} {{
  .reg .b32 r<64>, tid, lane, warp, block, smem;
  .reg .b64 d<16>, arg<8>;
  .reg .b16 h<8>;
  .reg .pred p<8>, first;
  mov.u32 tid, %tid.x; mov.u32 lane, %laneid; shr.u32 warp, tid, 5; mov.u32 block, %ctaid.x;
  mov.u32 smem, dynamic; setp.eq.u32 first, tid, 0;
  {" ".join(loads)}
  {body}
  ret;
}}
.file 1 "kernel.py"
"""


def launch(ptx, *arguments, threads=32, blocks=1, cluster=1, shared=32768, seed=0, **options):
    nodes, maps, parameters, storages = [], [], [], []

    def node(value):
        nodes.append((CONSTANT, value, 0))
        return len(nodes) - 1

    for argument in arguments:
        array = argument.array if isinstance(argument, TensorMap) else argument
        storages.append(
            (array.ctypes.data, array.ctypes.data, array.ctypes.data + len(array) * array.strides[0])
        )
        if array is argument:
            parameters.append((8, node(array.ctypes.data)))
            continue
        extents, strides = (list(map(node, each[::-1])) for each in (array.shape, array.strides[:-1]))
        parameters.append((128, len(maps)))
        maps.append(
            (array.itemsize, argument.swizzle, node(array.ctypes.data), extents, strides, argument.box[::-1])
        )
    plan = {
        "entry": "snippet",
        "blocks": [node(blocks), node(1), node(1)],
        "nodes": nodes,
        "guards": [],
        "hints": [],
        "tensor_maps": maps,
        "parameters": parameters,
        "threads": threads,
        "shared_bytes": shared,
        "cluster_size": cluster,
        "cooperative": False,
        "dependent_launch": False,
    }
    return _C.Simulator(ptx).run(_C.LaunchPlan(plan), storages, [blocks, 1, 1], seed, **options)


def run(body, *arguments, target="sm_90a", preamble="", attributes="", **options):
    """Returns the launch's counters."""
    return launch(module(body, arguments, target, preamble, attributes), *arguments, **options)


def aligned(values):
    """A copy that starts on a 128-byte line."""
    values = np.asarray(values)
    raw = np.empty(values.nbytes + 128, np.uint8)
    result = raw[-raw.ctypes.data % 128 :][: values.nbytes].view(values.dtype).reshape(values.shape)
    result[...] = values
    return result


def per_thread(body, threads=32, **options):
    """What `body` leaves in `r0`, in each thread."""
    out = np.zeros(threads, np.uint32)
    run(f"{body} mad.wide.u32 d0, tid, 4, arg0; st.global.b32 [d0], r0;", out, threads=threads, **options)
    return out


def wait(barrier, parity):
    return f"{{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [{barrier}], {parity};" + (
        " @!done bra again; }"
    )
