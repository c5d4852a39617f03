"""BORIS's own `.boris` projects: reading any, and writing a draft as one."""

import json
from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.drafts import Draft, comment_on, marks_in
from gazecast.data.files import cached_until_changed, read_json
from gazecast.data.formats.boris import State, coding_within
from gazecast.data.formats.spans import Coding, picked
from gazecast.data.tables import plain_text
from gazecast.data.video.reader import probe

_TIER = "A tier of gazecast's labels"  # describes the subjects that stand for tiers
_PLAYERS = 8


def media_of_project(path: Path) -> list[str]:
    """The videos that have events. A live observation stands for the recording of its name."""
    observations = _project(path)["observations"]
    return [file for name, own in observations.items() if own["events"] for file in _media(name, own)]


def read_boris_project(path: Path, observation: str | None, subject: str | None, references: Collection[str]) -> Coding:
    """The state events in the video that the project knows as one of `references`."""
    project = _project(path)
    coded = {name: own for name, own in project["observations"].items() if own["events"]}
    if not coded:
        return Coding(remarks=(f"{path.name} has no events",))
    showing = [name for name, own in coded.items() if set(_media(name, own)) & set(references)]
    is_one_draft = len(coded) == 1 and marks_in(path)
    own = coded[picked(path, "observation", None if is_one_draft else observation, sorted(showing or coded))]
    events = sorted(own["events"], key=lambda event: event[0])

    subjects = {event[1] for event in events}
    tiers = {each["name"] for each in project["subjects_conf"].values() if each.get("description") == _TIER}
    if not (marks_in(path) and subjects <= {"", *tiers}):  # a draft has tiers, and no subject to choose
        subjects, tiers = {picked(path, "subject", subject, sorted(subjects))}, set()
    points = {each["code"] for each in project["behaviors_conf"].values() if "point" in each["type"].lower()}
    offset_s, stretch = _place_of(own, references)
    codings = []
    for name in sorted(subjects):
        of_subject = [event for event in events if event[1] == name]
        states = _states(path, [event for event in of_subject if event[2] not in points])
        coding = coding_within(path, states, len(of_subject) - 2 * len(states), offset_s, stretch)
        spans = tuple(span._replace(tier=span.tier or name) for span in coding.spans)
        codings.append(coding._replace(spans=spans) if name in tiers else coding)
    spans = tuple(sorted(span for coding in codings for span in coding.spans))
    return Coding(spans, tuple(remark for coding in codings for remark in coding.remarks))


def boris_project(draft: Draft) -> bytes:
    """With one observation. Each named tier is a subject, and an event's comment has the confidence."""
    events: list[list[Any]] = [
        [round(time_s, 3), bout.tier, bout.label, "", comment_on(bout, mark)]
        for bout, mark in draft.marked()
        if bout.tier in draft.coded_tiers
        for time_s in bout[:2]
    ]
    date = datetime.now().isoformat(timespec="seconds")
    observation = {
        "date": date,
        "description": "Model-labelled by gazecast",
        "time offset": 0.0,
        "observation time interval": [0, 0],
        "independent_variables": {},
        "close_behaviors_between_videos": False,
        "events": sorted(events, key=lambda event: event[0]),
        **_media_keys(draft.video),
    }
    codes = sorted({label for tier in draft.coded_tiers for label in draft.classes[tier]})
    blank = dict.fromkeys(("key", "description", "color", "category", "modifiers", "excluded", "coding map"), "")
    project = {
        "project_format_version": "7.0",
        "project_name": draft.name,
        "project_date": date,
        "project_description": "",
        "time_format": "hh:mm:ss",
        "subjects_conf": _numbered(
            [{"key": "", "name": tier, "description": _TIER} for tier in draft.coded_tiers if tier]
        ),
        "behaviors_conf": _numbered([blank | {"type": "State event", "code": code} for code in codes]),
        "observations": {draft.name: observation},
        **{key: [] for key in ("behavioral_categories", "behaviors_coding_map")},
        **{key: {} for key in ("behavioral_categories_config", "independent_variables", "coding_map", "converters")},
    }
    return json.dumps(project, indent=1).encode()  # in ASCII, as BORIS opens it in the system's encoding


@cached_until_changed(1)
def _project(path: Path) -> Any:
    return read_json(path)


def _media(name: str, observation: dict[str, Any]) -> list[str]:
    if observation["type"] == "LIVE":
        return [name]
    return [file for files in (observation["file"] or {}).values() for file in files]


def _place_of(observation: dict[str, Any], references: Collection[str]) -> tuple[float, tuple[float, float]]:
    """What was added to its player's times, and when the video plays among that player's."""
    offset_s = float(observation.get("time offset") or 0)
    for player, files in (observation["file"] or {}).items():
        for place, file in enumerate(files):
            if file in references:
                about = observation["media_info"]
                edges_s = [0, *np.cumsum([about["length"][each] for each in files[:-1]]).tolist(), np.inf]
                delay_s = 0 if player == "1" else float(about.get("offset", {}).get(player, 0))
                return offset_s + delay_s, (edges_s[place], edges_s[place + 1])
    return offset_s, (0, np.inf)


def _states(path: Path, events: list[list]) -> list[State]:
    """A project does not say which events start a state: they alternate with those that stop it."""
    states = []
    started: dict[tuple[str, ...], float] = {}
    for time_s, _, code, modifiers, *_ in events:
        labels = (plain_text(code).strip(), *("" if each == "None" else each for each in modifiers.split("|")))
        if labels in started:
            states.append((started.pop(labels), float(time_s), labels))
        else:
            started[labels] = float(time_s)
    if started:
        raise GazecastError(f"{path}: the starts and stops of {next(iter(started))[0]!r} do not pair up")
    return states


def _media_keys(video: str | None) -> dict[str, Any]:
    from gazecast.data.video.sound import has_sound

    if not video or not Path(video).is_file():
        return {"type": "LIVE", "file": {}, "scan_sampling_time": 0}
    info = probe(Path(video))
    facts = {"length": info.duration_s, "fps": round(len(info.frame_times_s) / info.duration_s, 3)}
    facts |= {"hasVideo": True, "hasAudio": has_sound(Path(video))}
    return {
        "type": "MEDIA",
        "file": {str(player): [video] if player == 1 else [] for player in range(1, _PLAYERS + 1)},
        "media_info": {key: {video: value} for key, value in facts.items()} | {"offset": {"1": 0.0}},
    }


def _numbered(entries: list[dict[str, str]]) -> dict[str, dict[str, str]]:
    return {str(number): entry for number, entry in enumerate(entries)}
