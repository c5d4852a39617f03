"""glibc's allocator. Its settings hold for a whole process, so only the commands and Ray's workers change them."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # mallopt's options
_GIBIBYTE = 1 << 30
_FEW_CORES = 4  # whose threads can share one arena's lock


def keep_freed_memory() -> None:
    """By default glibc hands large blocks back to the kernel, and each batch then pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, _GIBIBYTE)
        if len(os.sched_getaffinity(0)) <= _FEW_CORES:  # a thread's own arena is given back regardless
            ctypes.CDLL(None).mallopt(_ARENA_MAX, 1)


def return_freed_memory() -> None:
    """Once, after work whose scratch memory will not be needed again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
