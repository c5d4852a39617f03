"""Stores and runs, on a local disk or at any address that pyarrow's file systems reach."""

import hashlib
import json
import os
import random
import re
import string
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from urllib.parse import quote

from pyarrow import fs

from gazecast.core.errors import GazecastError
from gazecast.core.local_cache import copies

Address = str | os.PathLike[str]
_BLOCK_BYTES = 1 << 20  # the least that is fetched of a remote file
_PASSING_ERROR = re.compile(
    r"AWS Error (SLOW_DOWN|INTERNAL_FAILURE|SERVICE_UNAVAILABLE|NETWORK_CONNECTION|THROTTLING|REQUEST_TIMEOUT)"
    r"|HTTP status (429|5\d\d)"
)
_PAUSES_S = (0.5, 1, 2, 4, 8, 16, 30)

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def key_of(*parts: object) -> str:
    """A short name that changes when any part does. Parts are bytes or JSON-like values."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else json.dumps(part, sort_keys=True, default=str).encode())
    return digest.hexdigest()[:20]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes `path`'s place only once it is written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@cache
def _file_system(address: str) -> tuple[fs.FileSystem, str]:
    try:
        return fs.FileSystem.from_uri(quote(address, safe=string.punctuation))
    except (OSError, ValueError) as error:
        raise GazecastError(f"{address}: {error}") from error


def _retried(request: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """For about a minute, after an error that will pass. pyarrow's own three attempts take under a second."""

    @wraps(request)
    def with_retries(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        for pause_s in _PAUSES_S:
            try:
                return request(*arguments, **keywords)
            except OSError as error:
                if not _PASSING_ERROR.search(str(error)):
                    raise
            time.sleep(pause_s * random.SystemRandom().uniform(0.5, 1.5))
        return request(*arguments, **keywords)

    return with_retries


class Folder:
    """A folder whose files appear whole or not at all, and are read as local paths."""

    def __init__(self, address: Address) -> None:
        text = os.fspath(address)
        if text.startswith("file://"):
            text = _file_system(text)[1]
        self.is_remote = "://" in text
        if self.is_remote:
            place, mark, options = text.partition("?")
            self.address = place.rstrip("/") + mark + options
        else:
            self.address = str(Path(text).expanduser().resolve())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Folder) and self.address == other.address

    def __hash__(self) -> int:
        return hash(self.address)

    def __str__(self) -> str:
        return self.address

    def __fspath__(self) -> str:
        return self.address

    def child(self, name: str) -> "Folder":
        if not self.is_remote:
            return Folder(f"{self.address}/{name}")
        place, mark, options = self.address.partition("?")
        return Folder(f"{place}/{quote(name)}{mark}{options}")

    @_retried
    def exists(self, name: str = "") -> bool:
        system, path = self.locate(name)
        return bool(system.get_file_info(path).type != fs.FileType.NotFound)

    @_retried
    def names(self, subfolder: str = "") -> list[str]:
        system, path = self.locate(subfolder)
        return sorted(info.base_name for info in system.get_file_info(fs.FileSelector(path, allow_not_found=True)))

    @_retried
    def subfolders(self) -> list[str]:
        system, path = self.locate("")
        entries = system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return sorted(info.base_name for info in entries if info.type == fs.FileType.Directory)

    @_retried
    def read(self, name: str) -> bytes:
        system, path = self.locate(name)
        with system.open_input_stream(path, compression=None) as stream:
            return bytes(stream.read())

    @_retried
    def digest(self, name: str) -> str:
        system, path = self.locate(name)
        digest = hashlib.sha256()
        with system.open_input_stream(path, compression=None) as stream:
            while block := stream.read(1 << 22):
                digest.update(block)
        return digest.hexdigest()

    @_retried
    def read_part(self, name: str, size: int, offset: int = 0) -> bytes:
        """At most `size` bytes."""
        system, path = self.locate(name)
        with system.open_input_file(path) as file:
            return bytes(file.read_at(size, min(offset, file.size())))

    def read_into(self, name: str, offset: int, out: memoryview) -> None:
        """Part of a remote file that never changes under its name. It is fetched, and kept, in blocks."""
        while len(out):
            block, start = divmod(offset, _BLOCK_BYTES)
            part = out[: _BLOCK_BYTES - start]
            if self._read_of_block(name, block, start, part) < len(part):
                raise GazecastError(f"{self}/{name} is cut short; delete it and prepare the data again")
            out, offset = out[len(part) :], offset + len(part)

    def _read_of_block(self, name: str, block: int, start: int, out: memoryview) -> int:
        path = self._local_path(f"{name}.block-{block}")
        if copies.has(path):
            with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
                file.seek(start)
                if file.readinto(out) == len(out):
                    return len(out)
        content = self.read_part(name, _BLOCK_BYTES, block * _BLOCK_BYTES)
        with replacing(path) as scratch:
            scratch.write_bytes(content)
        copies.added(path, len(content))
        wanted = content[start : start + len(out)]
        out[: len(wanted)] = wanted
        return len(wanted)

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except (FileNotFoundError, ValueError, RecursionError) as error:
            raise GazecastError(f"{self}/{name} is missing or damaged: {error}") from error

    def read_versioned(self, name: str, kind: str, newest_format: int) -> dict[str, Any]:
        """The file that makes this folder a run or a store, in a format that this release can read."""
        saved = self.read_json(name)
        if not isinstance(saved, dict) or not isinstance(saved.get("format"), int):
            raise GazecastError(f"{self} is not a {kind}: its {name} is not gazecast's")
        if saved["format"] > newest_format:
            raise GazecastError(f"{self} was written by a newer gazecast; upgrade to read it")
        return saved

    def local(self, name: str) -> Path:
        """A local path for a file that never changes under its name. A remote one is fetched once."""
        path = self._local_path(name)
        if self.is_remote and not copies.has(path):
            system, remote = self.locate(name)
            with replacing(path) as scratch:
                _retried(fs.copy_files)(remote, str(scratch), source_filesystem=system)
                size = scratch.stat().st_size
            copies.added(path, size)
        return path

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a local path to fill; the file is published when the block ends without an error."""
        with replacing(self._local_path(name)) as scratch:
            yield scratch
            if self.is_remote:
                system, remote = self.locate(name)
                _retried(fs.copy_files)(str(scratch), remote, destination_filesystem=system)
                size = scratch.stat().st_size
        if self.is_remote:
            copies.added(self._local_path(name), size)

    def write(self, name: str, content: bytes | str) -> None:
        with self.writing(name) as path:
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, json.dumps(value, indent=1))

    @_retried
    def delete(self, name: str) -> None:
        self._local_path(name).unlink(missing_ok=True)
        if self.is_remote:
            system, path = self.locate(name)
            with suppress(FileNotFoundError):
                system.delete_file(path)

    def locate(self, name: str) -> tuple[fs.FileSystem, str]:
        system, root = _file_system(self.address) if self.is_remote else (fs.LocalFileSystem(), self.address)
        return system, f"{root.rstrip('/')}/{name}".rstrip("/")

    def _local_path(self, name: str) -> Path:
        if self.is_remote:
            return copies.folder / key_of(self.address) / name
        return Path(self.address, name)
