"""A fuzzer of source kernels. See docs/testing.md and `python -m fuzz --help`."""
