"""Turning a folder of recordings into a store."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import joblib
import pyarrow as pa
from filelock import FileLock

from gazecast.core.console import with_progress
from gazecast.core.errors import GazecastError, counted, listed
from gazecast.core.hardware import Hardware, require_visible
from gazecast.core.local_cache import cache_home
from gazecast.core.ray_cluster import in_cluster, ray_session
from gazecast.core.sections import ReadSettings
from gazecast.core.storage import Folder, key_of
from gazecast.data.files import stamp
from gazecast.data.fingerprints import find_copies
from gazecast.data.formats import Source, Survey, survey
from gazecast.data.formats.tree import STORE_MARKER
from gazecast.data.recording import OUTSIDE_VIDEO
from gazecast.data.shard import SMALL, THUMBNAIL, Shard, Size, digest_of, write_shard
from gazecast.data.store import MANIFEST, STORE_FORMAT, Manifest, Store

DEFAULT_FPS = 12.0
_READERS_VERSION = 5  # raised when the same files would be read differently
_WORTH_WORKERS_BYTES = 4e6
_UNUSED = "unused.json"
_PARTS = ("shards", "gaze", "samples", "steps", "frames", "caches")
_OWN_FILE = re.compile(r"([0-9a-f]{20})(-[\w-]+)?\.(arrow|json|npy)|\.partial-[0-9a-f]{8}\.(arrow|json|npy)")

log = logging.getLogger(__name__)


def is_store(address: str | None) -> bool:
    return address is not None and (Folder(address).is_remote or Path(Folder(address), MANIFEST).is_file())


def refuse_reading_a_store(data: ReadSettings) -> None:
    if is_store(data.path) and (data.options or data.skip_bad):
        key = f"data.options.{next(iter(data.options))}" if data.options else "data.skip_bad"
        raise GazecastError(f"{key} would have no effect: {data.path} is a store, and has been read already")


def folder_of(data: ReadSettings) -> Path:
    if data.path is not None:
        return Path(Folder(data.path))
    from gazecast.data.demo.files import demo_folder

    return demo_folder().resolve()


def open_store(data: ReadSettings) -> Store:
    """The store that `data` names. A folder of recordings, or the demo scene, is prepared once into the cache."""
    if is_store(data.path):
        store = Store.open(str(data.path))
        if data.fps not in (None, store.fps):
            raise GazecastError(f"{store.folder} was prepared at {store.fps:g} fps, not {data.fps:g}; prepare it again")
        return store
    root = folder_of(data)
    cached = cache_home() / "stores" / key_of(str(root), float(data.fps or DEFAULT_FPS), data.options)
    return prepare_sources(root, survey(root, data.options), Folder(cached), data, is_cache=True)


def prepare(root: Path, out: Folder, data: ReadSettings, size: int | None = None) -> Store:
    """Write the recordings under `root` to the store `out`, redoing only those that changed.

    With `size`, frames are also kept with that many pixels on their shorter side.
    """
    store = prepare_sources(root, survey(root, data.options), out, data, size)
    if store.is_slow_to_read:
        log.info("Indexing the gaze, and looking for recordings that hold the same")
        find_copies(store)  # which caches all that spans the store, so that no run waits for it
    return store


def prepare_sources(
    root: Path,
    found: Survey,
    out: Folder,
    data: ReadSettings,
    size: int | None = None,
    is_cache: bool = False,
) -> Store:
    fps, sources = float(data.fps or DEFAULT_FPS), found.sources
    keys = [_key_of_source(source, fps, data) for source in sources]
    locks = cache_home() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / key_of(out.address)):
        earlier = None if is_cache else _earlier_manifest(out)
        if earlier and earlier.source not in (None, str(root)):
            names = {source.name for source in sources}
            _refuse_to_lose(out, earlier, [shard for shard in earlier.recordings if shard.name not in names])

        done, failures = _whole_shards(out, keys, size), []
        todo = [(key, source) for key, source in zip(keys, sources, strict=True) if key not in done]
        for outcome in with_progress(_run_workers(todo, out, fps, size), len(todo), "Preparing"):
            if isinstance(outcome, str):
                failures.append(outcome)
                continue
            done[outcome.key] = outcome
            if outcome.facts["dropped"].get(OUTSIDE_VIDEO, 0) > outcome.facts["samples"]:
                log.warning("%s: most gaze lies outside the video; check the unit of its times", outcome.name)
        _report(sorted(failures), len(done), data.skip_bad)

        unused = found.unused | {
            os.path.relpath(source.files[0], root if root.is_dir() else root.parent): "it was skipped as bad"
            for key, source in todo
            if key not in done
        }
        remarks = [*found.remarks, *remarks_on(unused)]
        kept_before = {old.video_key: old.kept_size for old in (earlier.recordings if earlier else ())}
        shards = [_with_kept_size(done[key], size, kept_before) for key in keys if key in done]
        manifest = Manifest(format=STORE_FORMAT, fps=fps, source=str(root), remarks=remarks, recordings=shards)
        if earlier and (lost := _of_other_data(out, earlier, manifest)):
            _drop_unused_files(out, earlier)
            _refuse_to_lose(out, earlier, lost)
        if unused != unused_in(out):
            out.write_json(_UNUSED, unused)
        text = manifest.model_dump_json(indent=1).encode()
        if not (out.exists(MANIFEST) and out.read(MANIFEST) == text):  # else another process may be adding to it
            out.write(MANIFEST, text)
            _drop_unused_files(out, manifest)
    return Store(out, fps, shards, remarks)


def unused_in(store: Folder) -> dict[str, str]:
    """Why each video, gaze or label file is unused that lay among a store's recordings."""
    return dict(store.read_json(_UNUSED)) if store.exists(_UNUSED) else {}


def remarks_on(unused: dict[str, str]) -> list[str]:
    files = f"{counted(len(unused), 'file')} of the data ({listed(list(unused), 3)})"
    return [f"Not used: {files}; `gazecast inspect` says why."] if unused else []


def _earlier_manifest(out: Folder) -> Manifest | None:
    if out.exists(MANIFEST):
        return Manifest.read(out)
    if out.names() and not out.exists(STORE_MARKER):
        raise GazecastError(f"{out} holds other files; choose an empty folder for the store")
    return None


def _of_other_data(out: Folder, earlier: Manifest, manifest: Manifest) -> list[Shard]:
    """The store's recordings that would be replaced by others. The folder that it was made from may update it."""
    by_name = {shard.name: shard for shard in manifest.recordings}

    def is_kept(old: Shard) -> bool:
        new = by_name.get(old.name)
        if new is None:
            return False
        if old.has_video and (old.video_key == new.video_key or old.video == new.video):
            return True
        if old.video_digest and old.video_digest == new.video_digest:
            return True
        if not old.has_gaze or old.gaze_digest:
            return old.has_gaze and old.gaze_digest == new.gaze_digest
        same_samples = old.facts["samples"] == new.facts["samples"] and earlier.fps != manifest.fps
        return same_samples or digest_of(old.read_gaze(out)) == new.aligned_digest

    if earlier.source == manifest.source and any(old.name in by_name for old in earlier.recordings):
        return []
    lost = [old for old in earlier.recordings if not is_kept(old)]
    if earlier.source is None and len(lost) < len(earlier.recordings):  # format 1 does not name its folder
        return []
    return lost


def _refuse_to_lose(out: Folder, earlier: Manifest, lost: list[Shard]) -> None:
    if lost:
        raise GazecastError(
            f"{out} is the store of {earlier.source or 'other data'}, and would lose "
            f"{listed([shard.name for shard in lost])}; choose another --out, or delete the store first"
        )


def _with_kept_size(shard: Shard, size: int | None, kept_before: dict[str | None, Size | None]) -> Shard:
    if not shard.has_video:
        return shard
    sizes = (shard.size_with_aspect(size) if size else None, kept_before.get(shard.video_key))
    return replace(shard, kept_size=max(filter(None, sizes), default=None))


def _key_of_source(source: Source, fps: float, data: ReadSettings) -> str:
    stamps = [stamp(path) for path in source.files]
    return key_of(STORE_FORMAT, _READERS_VERSION, source.name, stamps, source.facts, fps, data.options)


def _whole_shards(out: Folder, keys: list[str], size: int | None) -> dict[str, Shard]:
    present = {f"{part}/{name}" for part in _PARTS for name in out.names(part)}
    described = (Shard.from_json(out.read_json(name)) for key in keys if (name := f"shards/{key}.json") in present)
    return {shard.key: shard for shard in described if present.issuperset(_files_of(shard, size))}


def _files_of(shard: Shard, size: int | None) -> list[str]:
    files = [shard.gaze_file, shard.samples_file]
    if shard.has_video:
        files += [shard.steps_file, shard.frames_file(SMALL), shard.frames_file(THUMBNAIL)]
        if size:
            files.append(shard.frames_file(shard.size_with_aspect(size)))
    return files


def _run_workers(todo: list[tuple[str, Source]], out: Folder, fps: float, size: int | None) -> Iterator[Shard | str]:
    """Deal the recordings out to workers, the largest first. Those of one file stay together, as it is read once."""
    if not todo:
        return
    log.info("Preparing %s at %g fps in %s", counted(len(todo), "recording"), fps, out)
    out.write(STORE_MARKER, "")
    sizes: Counter[Path] = Counter()
    for _, source in todo:
        sizes[source.files[0]] += sum(entry[1] for path in source.files for entry in stamp(path))
    ordered = sorted(todo, key=lambda job: (-sizes[job[1].files[0]], job[1].files[0]))
    worth_workers = sum(sizes.values()) > _WORTH_WORKERS_BYTES
    if in_cluster() and worth_workers:
        yield from _on_cluster(ordered, out, fps, size)
    else:
        workers = min(len(todo), joblib.cpu_count()) if worth_workers else 1
        pool = joblib.Parallel(workers, return_as="generator_unordered")
        yield from pool(joblib.delayed(_prepare_recording)(key, source, out, fps, size) for key, source in ordered)


def _on_cluster(todo: list[tuple[str, Source]], out: Folder, fps: float, size: int | None) -> Iterator[Shard | str]:
    """A Ray Data pipeline from a table of the recordings to one of their shards."""
    rows = [{"key": key, "name": source.name, "files": list(map(str, source.files))} for key, source in todo]
    with ray_session():
        from gazecast.core.placement import wait_for
        from gazecast.core.ray_data import dataset_of, on_cpus, rows_of

        wait_for(Hardware(), 1)
        recordings = dataset_of(pa.Table.from_pylist(rows))
        shards = recordings.map(_ShardWriter, fn_constructor_args=[dict(todo), out, fps, size], **on_cpus(len(rows)))
        for row in rows_of(shards, Hardware()):
            if row["is_fatal"]:
                raise GazecastError(row["error"])
            yield row["error"] or Shard.from_json(json.loads(row["shard"]))


class _ShardWriter:
    def __init__(self, sources: dict[str, Source], out: Folder, fps: float, size: int | None) -> None:
        self._sources, self._out, self._fps, self._size = sources, out, fps, size

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        """A node that lacks a file is no fault of the recording, which must not be skipped for it."""
        try:
            require_visible(self._out, STORE_MARKER)
            for file in map(Path, row["files"]):
                require_visible(Folder(file.parent), file.name)
            outcome = _prepare_recording(row["key"], self._sources[row["key"]], self._out, self._fps, self._size)
        except (GazecastError, OSError) as error:
            return {"shard": "", "error": str(error), "is_fatal": True}
        if isinstance(outcome, str):
            return {"shard": "", "error": outcome, "is_fatal": False}
        return {"shard": json.dumps(asdict(outcome)), "error": "", "is_fatal": False}


def _prepare_recording(key: str, source: Source, out: Folder, fps: float, size: int | None) -> Shard | str:
    """The finished shard, or what is wrong with the recording."""
    try:
        shard = write_shard(source.read(), out, key, fps, source.files)
        if size and shard.has_video:
            shard.write_frames(out, shard.size_with_aspect(size))
    except GazecastError as error:
        return str(error)
    return shard


def _report(failures: list[str], prepared: int, skip_bad: bool) -> None:
    if failures and not prepared:
        raise GazecastError("\n".join(failures))
    if failures and not skip_bad:
        advice = (
            f"{prepared} other recording(s) are prepared; --skip-bad or --set data.skip_bad=true goes on with those."
        )
        raise GazecastError("\n".join([*failures, advice]))
    for failure in failures:
        log.warning("Skipped %s", failure)


def _drop_unused_files(out: Folder, manifest: Manifest) -> None:
    in_use = {key for shard in manifest.recordings for key in (shard.key, shard.video_key) if key}
    in_use.add(Store(out, manifest.fps, manifest.recordings).key)
    for part in _PARTS:
        for name in out.names(part):
            if (own := _OWN_FILE.fullmatch(name)) and own[1] not in in_use:
                out.delete(f"{part}/{name}")
