"""This machine's cache, and the limit on its copies of remote files."""

import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path

from gazecast.core.environment import number_from

_DEFAULT_GB, _DISK_SHARE = 50, 0.25
_SLACK = 0.05  # of the limit, which a process may add before it counts the copies again


def cache_home() -> Path:
    """Where prepared folders, the demo scene and copies of remote files are kept."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gazecast"
    return Path(os.environ.get("GAZECAST_CACHE") or default)


class _Copies:
    """Past the limit, those that were used longest ago are deleted. Several processes may share them."""

    def __init__(self) -> None:
        self._lock, self._uncounted_bytes = threading.Lock(), float("inf")

    @property
    def folder(self) -> Path:
        return cache_home() / "remote"

    def has(self, path: Path) -> bool:
        """Which counts as a use."""
        try:
            os.utime(path)
        except FileNotFoundError:
            return False
        return True

    def added(self, path: Path, size: int) -> None:
        disk_gb = shutil.disk_usage(self.folder).total / 1e9
        limit = 1e9 * number_from("GAZECAST_CACHE_GB", min(_DEFAULT_GB, _DISK_SHARE * disk_gb))
        with self._lock:
            self._uncounted_bytes += size
            if self._uncounted_bytes > _SLACK * limit:
                self._uncounted_bytes = 0
                self._trim((1 - _SLACK) * limit, keeping=str(path))

    def _trim(self, most_bytes: float, keeping: str) -> None:
        copies = []
        for parent, _, names in os.walk(self.folder):
            for path in (f"{parent}{os.sep}{name}" for name in names if not name.startswith(".partial-")):
                with suppress(FileNotFoundError):
                    status = os.stat(path)  # noqa: PTH116
                    copies.append((status.st_mtime_ns, status.st_size, path))
        excess = sum(size for _, size, _ in copies) - most_bytes
        for _, size, path in sorted(copies):
            if excess > 0 and path != keeping:
                with suppress(FileNotFoundError, PermissionError):  # Windows keeps a file that is mapped
                    Path(path).unlink()
                excess -= size


copies = _Copies()
