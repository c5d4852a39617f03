"""Stores and runs, on a local disk or at any address that pyarrow's file systems reach."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pyarrow import fs

from gazecast.core.errors import GazecastError

Address = str | os.PathLike[str]


def cache_home() -> Path:
    """Where prepared folders, the demo scene and copies of remote files are kept."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gazecast"
    return Path(os.environ.get("GAZECAST_CACHE") or default)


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
        return fs.FileSystem.from_uri(address)
    except (OSError, ValueError) as error:
        raise GazecastError(f"{address}: {error}") from error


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

    def __str__(self) -> str:
        return self.address

    def __fspath__(self) -> str:
        return self.address

    def child(self, name: str) -> "Folder":
        if not self.is_remote:
            return Folder(f"{self.address}/{name}")
        place, mark, options = self.address.partition("?")
        return Folder(f"{place}/{quote(name)}{mark}{options}")

    def exists(self, name: str = "") -> bool:
        system, path = self.locate(name)
        return bool(system.get_file_info(path).type != fs.FileType.NotFound)

    def names(self, subfolder: str = "") -> list[str]:
        system, path = self.locate(subfolder)
        return sorted(info.base_name for info in system.get_file_info(fs.FileSelector(path, allow_not_found=True)))

    def subfolders(self) -> list[str]:
        system, path = self.locate("")
        entries = system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return sorted(info.base_name for info in entries if info.type == fs.FileType.Directory)

    def read(self, name: str) -> bytes:
        system, path = self.locate(name)
        with system.open_input_stream(path, compression=None) as stream:
            return bytes(stream.read())

    def digest(self, name: str) -> str:
        system, path = self.locate(name)
        digest = hashlib.sha256()
        with system.open_input_stream(path, compression=None) as stream:
            while block := stream.read(1 << 22):
                digest.update(block)
        return digest.hexdigest()

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except (OSError, ValueError, RecursionError) as error:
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
        if self.is_remote and not path.exists():
            system, remote = self.locate(name)
            with replacing(path) as scratch:
                fs.copy_files(remote, str(scratch), source_filesystem=system)
        return path

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a local path to fill; the file is published when the block ends without an error."""
        with replacing(self._local_path(name)) as scratch:
            yield scratch
            if self.is_remote:
                system, remote = self.locate(name)
                fs.copy_files(str(scratch), remote, destination_filesystem=system)

    def write(self, name: str, content: bytes | str) -> None:
        with self.writing(name) as path:
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, json.dumps(value, indent=1))

    def delete(self, name: str) -> None:
        self._local_path(name).unlink(missing_ok=True)
        if self.is_remote and self.exists(name):
            system, path = self.locate(name)
            system.delete_file(path)

    def locate(self, name: str) -> tuple[fs.FileSystem, str]:
        system, root = _file_system(self.address) if self.is_remote else (fs.LocalFileSystem(), self.address)
        return system, f"{root.rstrip('/')}/{name}".rstrip("/")

    def _local_path(self, name: str) -> Path:
        if self.is_remote:
            return cache_home() / "remote" / key_of(self.address) / name
        return Path(self.address, name)
