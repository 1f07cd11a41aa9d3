"""The release of Triton whose language Tegula implements."""

TRITON_VERSION = "3.9.0"
