"""A setting for the whole process, and so only for gazecast's own: its commands and its Ray workers."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's options
_GIBIBYTE = 1 << 30


def keep_freed_memory() -> None:
    """By default glibc hands large blocks back to the kernel, and each batch then pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, _GIBIBYTE)
