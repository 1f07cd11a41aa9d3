"""Triton's `runtime.cache`: a directory of named files, for libraries that keep their own."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from tegula.runtime import cache


class FileCacheManager:
    """The files under one key. Tegula's kernels are not among them."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key
        self.cache_dir = str(cache.get_library_directory(key))
        self.lock_path = self._make_path("lock")
        cache.create_directory(Path(self.cache_dir))

    def _make_path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, filename)

    def has_file(self, filename: str) -> bool:
        return os.path.exists(self._make_path(filename))

    def get_file(self, filename: str) -> str | None:
        with contextlib.suppress(OSError):
            os.utime(self._make_path(filename))  # Files are evicted in the order of their last use.
        return self._make_path(filename) if self.has_file(filename) else None

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        path, contents = self._make_path(filename), data if isinstance(data, bytes) else str(data).encode()
        cache.write_file(Path(path), contents)
        cache.trim_occasionally(len(contents), keep=Path(path))
        return path


def get_cache_manager(key: str) -> FileCacheManager:
    return FileCacheManager(key)
