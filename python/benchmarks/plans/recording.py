"""Launches recorded as Tile IR and argument descriptions, which replay without their programs."""

import base64
import functools
import hashlib
import json
import re
import zlib
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch

import tegula
import tegula.language as tl
from tegula.runtime import specialization, target

MAX_STORED_BYTES = 1 << 17
"""Of a compressed integer array. A larger one is replayed as random values in its range."""

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}
DTYPES |= {"f8E4M3FN": torch.float8_e4m3fn, "f8E5M2": torch.float8_e5m2, "i1": torch.int8}
DTYPES |= {"i8": torch.int8, "i16": torch.int16, "i32": torch.int32, "i64": torch.int64}


def describe_storage(begin, end, element_type):
    description = {"begin": begin, "bytes": end - begin, "type": element_type}
    dtype = DTYPES[element_type]
    if dtype.is_floating_point or end - begin < dtype.itemsize:
        return description
    interface = {"shape": (end - begin,), "typestr": "|u1", "data": (begin, False), "version": 2}
    raw = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface))
    if len(raw) <= 32 * MAX_STORED_BYTES:
        compressed = zlib.compress(raw.cpu().numpy(), 1)
        if len(compressed) <= MAX_STORED_BYTES:
            return description | {"data": base64.b64encode(compressed).decode()}
    values = raw[: len(raw) // dtype.itemsize * dtype.itemsize].view(dtype)
    return description | {"range": [int(bound) for bound in values.aminmax()]}


def record_launch(prepared, directory, **extra_fields):
    """Writes a `PreparedLaunch` to `directory`, unless the same one is there. Returns its path."""
    kernel = prepared.specialization
    types = re.findall(r"%\w+: (?:!tile\.ptr<(\w+)>)?", re.search(r"func\.func .*", kernel.text)[0])
    shape = [
        end - begin if type else bits
        for (bits, begin, end), type in zip(prepared.arguments, types, strict=True)
    ]
    key = repr((kernel.text, kernel.options, prepared.grid, shape))
    path = Path(directory, f"{kernel.name[:60]}-{hashlib.sha256(key.encode()).hexdigest()[:8]}.json")
    if path.exists() or kernel.follows_pointers or 0 in prepared.grid:
        return path
    storages = {
        (begin, end): type for (_, begin, end), type in zip(prepared.arguments, types, strict=True) if type
    }
    recording = {
        "text": kernel.text,
        "options": kernel.options,
        "grid": prepared.grid,
        "sm_count": target.get_device_target(prepared.device).sm_count,
        "arguments": prepared.arguments,
        "is_pointer": list(map(bool, types)),
        "storages": [describe_storage(*bounds, type) for bounds, type in storages.items()],
    }
    path.write_text(json.dumps(recording | extra_fields))
    return path


def create_storage(description):
    dtype = DTYPES[description["type"]]
    size = description["bytes"] // dtype.itemsize + 1
    if "data" in description:
        raw = bytearray(zlib.decompress(base64.b64decode(description["data"])))
        return torch.frombuffer(raw, dtype=torch.uint8).cuda()
    if "range" in description:
        low, high = description["range"]
        values = torch.randint(low, max(high, low + 1), (size,), device="cuda", dtype=dtype)
    else:
        values = torch.randn(size, device="cuda", dtype=torch.bfloat16).to(dtype)
    return values.view(torch.uint8)


@tegula.jit
def replay(arguments, PATH: tl.constexpr):
    """`Recording` substitutes its Tile IR for this body."""


class Recording:
    def __init__(self, path):
        self.path, self.fields = str(path), json.loads(Path(path).read_text())

    def _prepare(self, arguments, kernel_config):
        module = SimpleNamespace(
            name=replay.__name__,
            text=self.fields["text"],
            written=self.fields["is_pointer"],
            writes_unknown_pointer=False,
            follows_pointers=False,
        )
        options = self.fields["options"] | {"kernel_config": kernel_config}
        keywords = {"PATH": self.path, "kernel_config": kernel_config}
        with (
            mock.patch.object(specialization, "build_tile_ir", lambda *_: module),
            mock.patch.object(specialization, "_get_compiler_options", lambda *_: options),
        ):
            prepared = replay.prepare(self.fields["grid"], (arguments,), keywords)
        return prepared, functools.partial(replay[tuple(self.fields["grid"])], arguments, **keywords)

    def compile(self, kernel_config, compile_target):
        """Needs no GPU, and fills the cache for `bind`."""
        arguments = [tuple(argument) for argument in self.fields["arguments"]]
        is_pointer = self.fields["is_pointer"]
        prepared, _ = self._prepare(
            tuple(torch.empty(1) if flag else 0 for flag in is_pointer), kernel_config
        )
        return prepared.specialization.get_variant(compile_target, (arguments, self.fields["grid"]))

    @functools.cached_property
    def _arguments(self):
        storages = {each["begin"]: create_storage(each) for each in self.fields["storages"]}
        return tuple(
            storages[begin][bits - begin :] if is_pointer else bits
            for (bits, begin, _), is_pointer in zip(
                self.fields["arguments"], self.fields["is_pointer"], strict=True
            )
        )

    def bind(self, kernel_config):
        """A function that launches the kernel on the GPU, with random floats in its arrays."""
        return self._prepare(self._arguments, kernel_config)[1]
