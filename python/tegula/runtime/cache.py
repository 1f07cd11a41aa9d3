"""The disk cache: one checksummed file for each entry, published by renaming it.

Nothing on the disk can fail a launch. A damaged entry is a miss, and a directory that cannot be
written stays as it is. Entries hold code that runs, so one is read only if no other user can have
written it.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import marshal
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tegula import _C
from tegula.errors import TegulaError

_DEFAULT_LIMIT_MB = 2048
_CHECKSUM_BYTES = 32
_TRIMS_PER_TURNOVER = 16
_OWN_FILES = r"[0-9a-f]{32}/\w+\.(kernel|tuning|partial)|files/[0-9a-f]{32}/.+"


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only this user and root can write to the file or directory."""
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def get_cache_directory() -> Path:
    """The configured directory or, if other users can write to that, this user's subdirectory of it."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tegula")
    if triton_directory := os.environ.get("TRITON_CACHE_DIR"):
        default = Path(triton_directory, "tegula")
    configured = Path(os.environ.get("TEGULA_CACHE_DIR") or default)
    with contextlib.suppress(OSError):
        if not _is_trusted(configured.stat()):
            return configured / f"user-{os.geteuid()}"
    return configured


def create_directory(path: Path) -> None:
    """Creates `path` and its parents, writable only by this user. `path` is in the cache's directory."""
    root = get_cache_directory()
    if path != root and root in path.parents:
        create_directory(path.parent)
    path.mkdir(0o755, parents=True, exist_ok=True)
    if not _is_trusted(path.stat()):
        raise PermissionError(f"other users can write to the cache directory {path}")


def get_size_limit() -> int:
    """In bytes."""
    setting = os.environ.get("TEGULA_CACHE_LIMIT_MB") or str(_DEFAULT_LIMIT_MB)
    if not re.fullmatch(r"\d+(\.\d+)?", setting):
        raise TegulaError(f"TEGULA_CACHE_LIMIT_MB is {setting!r}, but must be a number of megabytes")
    return int(float(setting) * 2**20)


def get_file_stamp(path: str | Path) -> tuple[int, int]:
    """Changes whenever the file does."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


@functools.cache
def _get_compiler_identity() -> str:
    files = [Path(_C.__file__), *sorted(Path(__file__).parent.glob("*.py"))]
    return repr((sys.implementation.cache_tag, [get_file_stamp(file) for file in files]))


def compute_key(*parts: object) -> str:
    """A name that depends on `parts` and on this build of Tegula."""
    return hashlib.sha256(repr((_get_compiler_identity(), parts)).encode()).hexdigest()[:32]


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + payload).digest()


def read(path: Path) -> Any:
    """None for an entry that is missing, damaged or writable by another user."""
    try:
        with open(path, "rb") as file:
            data = file.read() if _is_trusted(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    payload = data[_CHECKSUM_BYTES:]
    if data[:_CHECKSUM_BYTES] != _compute_checksum(path, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Entries leave in the order of their last use.
    return marshal.loads(payload)


def load(group: str, kind: str, loaded_names: set[str] | None = None) -> list[Any]:
    """The intact entries of one kind in a group. Skips the files in `loaded_names`, and adds the others."""
    loaded_names = set() if loaded_names is None else loaded_names
    group_directory = get_cache_directory() / group
    try:
        names = sorted(
            {name for name in os.listdir(group_directory) if name.endswith(f".{kind}")} - loaded_names
        )
    except OSError:
        return []
    entries = [read(group_directory / name) for name in names]
    loaded_names.update(names)
    return [entry for entry in entries if entry is not None]


def write_file(path: Path, data: bytes) -> None:
    """Replaces `path`, which is in the cache's directory, atomically."""
    create_directory(path.parent)
    partial = path.with_name(f"{os.urandom(8).hex()}.partial")
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), "wb") as file:
        file.write(data)
    partial.replace(path)


def trim_occasionally(written_bytes: int, keep: Path | None = None) -> None:
    """Measuring the cache reads every directory, so a random few writes do it, in proportion to size."""
    if (
        int.from_bytes(os.urandom(4), "little") * get_size_limit()
        < 2**32 * written_bytes * _TRIMS_PER_TURNOVER
    ):
        trim(get_size_limit(), keep)


def store(group: str, kind: str, entry: Any, name: str = "only") -> None:
    """`entry` is made of Python's built-in types."""
    path, payload = get_cache_directory() / group / f"{name}.{kind}", marshal.dumps(entry)
    with contextlib.suppress(OSError):
        write_file(path, _compute_checksum(path, payload) + payload)
    trim_occasionally(len(payload))


def get_library_directory(key: str) -> Path:
    """The directory for the files that a library keeps under `key`."""
    return get_cache_directory() / "files" / hashlib.sha256(os.fsencode(key)).hexdigest()[:32]


def list_entries() -> Iterator[tuple[Path, os.stat_result]]:
    """Only the cache's own files, whatever else shares the directory."""
    root = get_cache_directory()
    for path in (*root.glob("*/*"), *root.glob("files/*/**/*")):
        if re.fullmatch(_OWN_FILES, str(path.relative_to(root))):
            with contextlib.suppress(OSError):
                if not stat.S_ISDIR((status := path.lstat()).st_mode):
                    yield path, status


def trim(size: int, keep: Path | None = None) -> None:
    """Removes the entries that were used longest ago, until at most `size` bytes, or `keep`, are left."""
    for path, status in sorted(list_entries(), key=lambda entry: -entry[1].st_mtime_ns):
        size -= max(status.st_size, 1)
        if size < 0 and path != keep:
            with contextlib.suppress(OSError):
                path.unlink()
                # A library may hold the path of its directory, and expects that to exist.
                if path.parent.parent == get_cache_directory():
                    path.parent.rmdir()


def save_reproducer(text: str, suffix: str) -> str:
    """Keeps the input of a step that failed, and returns a sentence that says where."""
    with contextlib.suppress(OSError):
        if text:
            with tempfile.NamedTemporaryFile("w", prefix="tegula-", suffix=suffix, delete=False) as file:
                file.write(text)
            return f"\nThe input is saved in {file.name}"
    return ""
