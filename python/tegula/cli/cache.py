"""Shows, lists or clears the disk cache."""

from __future__ import annotations

import argparse
import signal

from tegula.runtime import cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "list", "clear"), default="show")


def main(options: argparse.Namespace) -> int:
    if options.action == "clear":
        cache.trim(0)
    if options.action == "list":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # So that `| head` ends it quietly.
    entries = sorted(cache.list_entries(), key=lambda entry: entry[1].st_mtime_ns)
    kernels = [(path, status) for path, status in entries if path.suffix == ".kernel"]
    for path, status in kernels if options.action == "list" else []:
        record = cache.read(path)
        description = f"{record['registers']:4} registers  {record['plan']['entry']}" if record else "damaged"
        print(f"{path.parent.name[:8]}/{path.stem[:8]} {status.st_size // 1024:6} KiB {description}")
    tuning_count = sum(path.suffix == ".tuning" for path, _ in entries)
    size = sum(status.st_size for _, status in entries)
    print(f"{cache.get_cache_directory()}: {len(kernels)} kernels, {tuning_count} tuning results, ", end="")
    print(f"{size / 2**20:.1f} of {cache.get_size_limit() / 2**20:.0f} MiB")
    return 0
