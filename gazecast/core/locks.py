"""Keeping a folder for one command at a time."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gazecast.core.errors import GazecastError
from gazecast.core.local_cache import cache_home
from gazecast.core.storage import Folder, key_of

LOCK = ".lock"
_LEASE_S = 60


@contextmanager
def locked(folder: Folder) -> Iterator[None]:
    """The system frees the lock of a killed process. At a remote address, other machines wait for a lease to end."""
    path = cache_home() / "locks" / key_of(folder.address) if folder.is_remote else Path(folder.address, LOCK)
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise GazecastError(f"{folder} is in use by another command") from error
    try:
        if folder.is_remote:
            with _leased(folder, holder=key_of(socket.gethostname(), str(path))):
                yield
        else:
            yield
    finally:
        lock.release()


@contextmanager
def _leased(folder: Folder, holder: str) -> Iterator[None]:
    def renew() -> None:
        folder.write_json(LOCK, {"holder": holder, "until": time.time() + _LEASE_S})

    def keep_renewing() -> None:
        while not released.wait(_LEASE_S / 4):
            with suppress(OSError):
                renew()

    def refuse_another_holder() -> None:
        lease = folder.read_json(LOCK) if folder.exists(LOCK) and folder.read(LOCK) else None
        if lease and lease["holder"] != holder and lease["until"] > time.time():
            raise GazecastError(f"{folder} is in use by another command, or was less than {_LEASE_S} s ago")

    refuse_another_holder()
    renew()
    refuse_another_holder()  # of two that wrote at once, the later one holds it
    released = threading.Event()
    renewing = threading.Thread(target=keep_renewing, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        released.set()
        renewing.join()
        folder.delete(LOCK)
