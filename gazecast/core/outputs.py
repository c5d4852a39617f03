"""The guard on every file that a command writes.

A file is replaced or deleted only if the same command wrote it, it has not been edited since, and it is not an input.
Receipts with the digests of what was written lie in a hidden folder beside the files.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path, PurePosixPath

from gazecast.core.errors import GazecastError
from gazecast.core.storage import Address, Folder

RECEIPTS = ".gazecast"


def output_folder(out: Address | None, prefix: str) -> Folder:
    """Where results go. A Ray job's uploaded folder is temporary, so there relative paths start at `~/gazecast`."""
    if out is None:
        out = f"runs/{prefix}-{datetime.now():%Y%m%d-%H%M%S}-{os.getpid() % 1000:03}"
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR") or "{}")
    if (job.get("runtime_env") or {}).get("working_dir") and "://" not in os.fspath(out):
        out = Path.home() / "gazecast" / Path(out).expanduser()
    return Folder(out)


def is_output(path: Path) -> bool:
    """Whether gazecast has written a file under this name."""
    return Path(path.parent, _receipt_of(path.name)).exists()


class Outputs:
    """The files that one command writes in a folder."""

    def __init__(self, folder: Address, command: str, inputs: Iterable[Address | None] = ()) -> None:
        self.folder, self._command = Folder(folder), command
        self._inputs = {Folder(path).address for path in inputs if path}

    def check(self, *names: str) -> None:
        """Call it before the work starts, too, so that no work is lost to a refusal."""
        for name in names:
            if objection := self._objection(name):
                raise GazecastError(
                    f"{self.folder}/{name} would be overwritten, and {objection}; move it away, or write elsewhere"
                )

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a local path to fill. The file appears when the block ends without an error."""
        self.check(name)
        with self.folder.writing(name) as scratch:
            yield scratch
            self.check(name)
            with scratch.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            # The receipt goes first and covers both versions, so that it holds wherever the process is killed.
            earlier = [self.folder.digest(name)] if self.folder.exists(name) else []
            self._sign(name, digest, *earlier)

    def write(self, name: str, content: bytes | str) -> None:
        with self.writing(name) as path:
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def delete(self, name: str) -> None:
        self.check(name)
        self.folder.delete(name)
        self.folder.delete(_receipt_of(name))

    def adopt(self, name: str) -> None:
        """Take a file that is known to be this command's, though it has no receipt."""
        self._sign(name, self.folder.digest(name))

    def signed(self) -> list[str]:
        """The names in the folder itself that have a receipt of this command."""
        names = (name.removesuffix(".sha256") for name in self.folder.names(RECEIPTS) if name.endswith(".sha256"))
        return [name for name in names if not name.startswith(".") and self._receipt(name)[:1] == [self._command]]

    def _sign(self, name: str, *digests: str) -> None:
        self.folder.write(_receipt_of(name), "\n".join([self._command, *digests]))

    def _receipt(self, name: str) -> list[str]:
        if not self.folder.exists(_receipt_of(name)):
            return []
        return self.folder.read(_receipt_of(name)).decode(errors="replace").splitlines()

    def _objection(self, name: str) -> str | None:
        if not self.folder.exists(name):
            return None
        if self.folder.child(name).address in self._inputs:
            return "it is an input"
        receipt = self._receipt(name)
        if receipt[:1] != [self._command]:
            return f"gazecast {self._command} did not write it"
        if self.folder.digest(name) not in receipt:
            return "it has been edited since it was written"
        return None


class OutputFile:
    """One guarded file, such as that of `--json`. It is checked at once."""

    def __init__(self, path: Address, command: str, inputs: Iterable[Address | None] = ()) -> None:
        self.path = Path(path).expanduser()
        self._outputs = Outputs(self.path.parent, command, inputs)
        self._outputs.check(self.path.name)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        with self._outputs.writing(self.path.name) as scratch:
            yield scratch

    def write(self, content: bytes | str) -> None:
        self._outputs.write(self.path.name, content)


def _receipt_of(name: str) -> str:
    path = PurePosixPath(name)
    return str(path.parent / RECEIPTS / f"{path.name}.sha256")
