"""The Python side of runtime/mock_driver.c. The fixtures that load it are in runtime/conftest.py."""

import ctypes
import enum
import subprocess
import sys

import tegula
import tegula.language as tl

Node = enum.IntEnum(
    "Node",
    "CONSTANT ARGUMENT BEGIN END GRID PROCESSORS MAX_CLUSTER_S"
    "IZE ADD SUB MUL DIV REM MIN MAX AND OR EQUAL LESS SIGN_EXTEND",
    start=0,
)
"""`HostNode::Kind`."""
USER_CONTEXT, GREEN_CONTEXT = 102, 103
GPU0, GPU1, PINNED = 1 << 44, 2 << 44, 3 << 44
Word = ctypes.c_int64


class Mock(ctypes.Structure):
    _fields_ = [
        *((name, Word) for name in ("capturing_stream", "busy_stream", "fail_launch", "driver_version")),
        ("parameter_bytes", Word * 16),
        *((name, Word) for name in ("generation", "green_processors", "cluster_limit")),
        *((name, Word) for name in ("unloads", "live_events", "capture_violations", "wait_count")),
        ("waits", Word * 3 * 8),
        *((name, Word) for name in ("launches", "loads", "encodes", "shared_limit", "context", "stream")),
        ("blocks", Word * 3),
        *((name, Word) for name in ("threads", "shared", "cluster", "cooperative", "dependent")),
        ("parameters", Word * 16 * 16),
    ]


class DeviceArray:
    def __init__(self, address, stream=None, read_only=False, typestr="<f4"):
        self.__cuda_array_interface__ = {
            "shape": (16,),
            "data": (address, read_only),
            "typestr": typestr,
            "stream": stream,
        }


def build_library(source, path, *flags):
    headers = [f"-I{entry}/nvidia/cu13/include" for entry in sys.path]
    subprocess.run(["cc", "-O1", "-shared", "-fPIC", *headers, source, "-o", path, *flags], check=True)
    return ctypes.CDLL(str(path))


def make_kernel():
    @tegula.jit
    def fill(x, n, other=None, BLOCK: tl.constexpr = 16):
        tl.store(x + tl.arange(0, BLOCK), n)

    return fill
