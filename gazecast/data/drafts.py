"""A draft is a model's labels for a recording. Its bouts carry marks, by which a person's corrections are known."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from gazecast.core.storage import key_of
from gazecast.data.files import cached_until_changed, parsing
from gazecast.data.labels import BACKGROUND
from gazecast.data.next_actions import is_next
from gazecast.data.recording import Recording, Span
from gazecast.data.timing import timing_of
from gazecast.data.workbooks import is_workbook, whole_sheets_of

MARK = re.compile(r"gazecast-(\d+(?:\.\d+)?)fps-[0-9a-f]{8}", re.IGNORECASE)
NO_BOUTS = "gazecast-1fps-00000000"  # marks a draft that has none
UNCORRECTED = "the model's own labels, with no correction; if you have checked them, set `checked` in recordings.csv"
_MOST_UNCHANGED = 10  # bouts in a row, between corrections, that pass for checked
_CORRECTED_NOTE = (
    "Some coding is a model's labels as a person corrected them. Agreement with such coding tends to be high."
)
_PARTLY_NOTE = (
    f"A model's bouts do not count as coded where a whole tier, or over {_MOST_UNCHANGED} in a row, are unchanged. "
    "`gazecast inspect` names the recordings; if you have checked one throughout, set `checked` in recordings.csv."
)


class DraftBout(NamedTuple):
    start_s: float
    end_s: float
    label: str
    tier: str
    confidence: float
    is_unfamiliar: bool


@dataclass(frozen=True)
class Draft:
    name: str  # of the recording
    video: str | None
    duration_s: float
    fps: float  # of the model's steps
    classes: dict[str, list[str]]  # by tier, without the background
    bouts: list[DraftBout]  # in time order
    gaps: list[DraftBout]  # the background between them, which no label file lists
    unfamiliar_share: float | None  # of the time; None if the run cannot tell

    def marked(self) -> list[tuple[DraftBout, str]]:
        marks = marks_of([Span(*bout[:4]) for bout in self.bouts], self.fps)
        return list(zip(self.bouts, marks, strict=True))

    @property
    def coded_tiers(self) -> list[str]:
        """Those that a person would correct, which the next action's are not."""
        return [tier for tier in self.classes if not is_next(tier)]


def comment_on(bout: DraftBout, mark: str) -> str:
    return f"{bout.confidence:.2f}{' unfamiliar' if bout.is_unfamiliar else ''} {mark}"


def marks_of(spans: Sequence[Span], fps: float) -> list[str]:
    """Of spans in time order. A mark covers the gaps to both neighbours, so a deleted or added bout shows too.

    Times count to the nearest step, and labels by their letters, as editors and spreadsheets retype both.
    """
    rate, marks, numbers_of = f"{fps:g}", [""] * len(spans), defaultdict(list)
    for number, span in enumerate(spans):
        numbers_of[span.tier].append(number)
    for numbers in numbers_of.values():
        edges = [-1, *(round(time_s * float(rate)) for number in numbers for time_s in spans[number][:2]), -1]
        for place, number in enumerate(numbers):
            letters = filter(str.isalnum, unicodedata.normalize("NFKC", spans[number].label).casefold())
            digest = key_of(edges[2 * place : 2 * place + 4], "".join(letters))
            marks[number] = f"gazecast-{rate}fps-{digest[:8]}"
    return marks


@cached_until_changed(1)
def marks_in(path: Path) -> frozenset[str]:
    """Wherever they stand in a label file, so they hold through any editor and its exports."""
    with parsing(path, "labels"):
        if is_workbook(path):
            text = "".join(whole_sheets_of(path).values())
        else:
            text = path.read_text("utf-8", errors="replace")
    return frozenset(found[0].lower() for found in MARK.finditer(text))


def without_comments(spans: Sequence[Span]) -> tuple[Span, ...]:
    """ELAN's exports list a draft's confidences as a further tier, beside which an only tier keeps its name."""
    labels = [span for span in spans if not MARK.search(span.label)]
    if len(labels) < len(spans) and len({span.tier for span in labels}) == 1:
        return tuple(span._replace(tier="") for span in labels)
    return tuple(span for span in labels if not is_next(span.tier))


def unchanged(spans: Sequence[Span], marks: Set[str]) -> list[bool]:
    """Whether each is as a model wrote it."""
    rates = {float(found[1]) for mark in marks if (found := MARK.fullmatch(mark))}
    by_rate = [marks_of(spans, rate) for rate in rates]
    return [any(own[number] in marks for own in by_rate) for number in range(len(spans))]


def as_far_as_corrected(recording: Recording, marks: Set[str], is_checked: bool) -> Recording:
    """Without the stretches of a draft that show no sign of a person's work."""
    spans, coded = recording.segments, recording.coded or Span(0, timing_of(recording).duration_s)
    is_models = dict(zip(spans, unchanged(spans, marks), strict=True))
    if not any(is_models.values()):
        return recording
    kept: list[Span] = []
    gaps: list[Span] = []
    for tier in sorted({span.tier for span in spans}):
        own = [span for span in spans if span.tier == tier]
        counts = [True] * len(own) if is_checked else _near_corrections([is_models[span] for span in own])
        for number, span in enumerate(own):
            if is_models[span] and not (coded.start_s < span.end_s and span.start_s < coded.end_s):
                counts[number] = False
        kept += [span for span, is_kept in zip(own, counts, strict=True) if is_kept]
        gaps += _gaps_between(own, counts, coded)

    remark = f"{sum(is_models.values())} of its {len(spans)} segments are as a model wrote them"
    notes = (*recording.notes, _CORRECTED_NOTE)
    if len(kept) == len(spans):
        return replace(recording, notes=notes, remarks=(*recording.remarks, remark))
    remarks = (*recording.remarks, f"{remark}, and {len(spans) - len(kept)} of those do not count as coded")
    notes += () if is_checked else (_PARTLY_NOTE,)
    segments = tuple(sorted(kept + gaps))
    return replace(recording, segments=segments, coded=None, codes_gaps=False, notes=notes, remarks=remarks)


def _near_corrections(is_models: list[bool]) -> list[bool]:
    if all(is_models):
        return [False] * len(is_models)
    runs = [list(run) for _, run in groupby(is_models)]
    return [not own or len(run) <= _MOST_UNCHANGED for run in runs for own in run]


def _gaps_between(spans: list[Span], counts: Iterable[bool], coded: Span) -> Iterator[Span]:
    """The background between spans that both count, and from those to the ends of the coded time."""
    ends = (Span(0, coded.start_s), True), (Span(coded.end_s, coded.end_s), True)
    for (before, has_before), (after, has_after) in pairwise([ends[0], *zip(spans, counts, strict=True), ends[1]]):
        start_s, end_s = max(before.end_s, coded.start_s), min(after.start_s, coded.end_s)
        if has_before and has_after and start_s < end_s:
            yield Span(start_s, end_s, BACKGROUND, spans[0].tier)
