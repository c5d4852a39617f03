"""glibc's allocator. Its settings hold for a whole process, so only the commands and Ray's workers change them."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's options
_GIBIBYTE = 1 << 30


def keep_freed_memory() -> None:
    """By default glibc hands large blocks back to the kernel, and each batch then pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, _GIBIBYTE)


def return_freed_memory() -> None:
    """Once, after work whose scratch memory will not be needed again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
