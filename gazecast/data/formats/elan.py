"""ELAN's `.eaf` files."""

from collections import Counter
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from gazecast.data.files import parsing
from gazecast.data.formats.spans import Coding, checked_spans, picked
from gazecast.data.recording import Span
from gazecast.data.tables import plain_text

# The linguistic types of a draft's tiers.
UNNAMED_TYPE, NAMED_TYPE, COMMENT_TYPE = "gazecast labels", "gazecast labels of", "gazecast confidence"


def videos_of(path: Path) -> list[str]:
    """The video that the annotations are timed by, under each of the addresses that the file has for it."""
    with parsing(path, "an ELAN file"):
        media = _master_video(ElementTree.parse(path).getroot())
    return [unquote(media[key]) for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL") if media.get(key)]


def read_elan(path: Path, tier: str | None) -> Coding:
    """Every tier under its name. One that is picked, or is the only one, is unnamed. A draft's stay as written."""
    with parsing(path, "an ELAN file"):
        root = ElementTree.parse(path).getroot()
        tiers = {element.attrib["TIER_ID"]: element.findall("ANNOTATION/*") for element in root.iter("TIER")}
        types = {element.attrib["TIER_ID"]: element.get("LINGUISTIC_TYPE_REF", "") for element in root.iter("TIER")}
        tiers = {name: annotations for name, annotations in tiers.items() if types[name] != COMMENT_TYPE}
        is_draft = any(kind.startswith(UNNAMED_TYPE) for kind in types.values())
        if tier and not is_draft:
            names = [picked(path, "tier", tier, list(tiers))]
        else:
            names = [name for name, annotations in tiers.items() if annotations or name != "default"]
        # ELAN's time 0 lies at this point of the video.
        origin_ms = float(_master_video(root).get("TIME_ORIGIN", 0))
        slots = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
        by_id = {annotation.attrib["ANNOTATION_ID"]: annotation for members in tiers.values() for annotation in members}

        spans, lacking = [], Counter[str]()
        for name in names:
            is_named = types[name] != UNNAMED_TYPE and (len(names) > 1 or types[name].startswith(NAMED_TYPE))
            for annotation in tiers[name]:
                timed = _timed_ancestor(annotation, by_id)
                start, end = slots[timed.attrib["TIME_SLOT_REF1"]], slots[timed.attrib["TIME_SLOT_REF2"]]
                label = plain_text(annotation.findtext("ANNOTATION_VALUE", "")).strip()
                if start and end and label:
                    start_s, end_s = (float(start) + origin_ms) / 1000, (float(end) + origin_ms) / 1000
                    spans.append(Span(start_s, end_s, label, name if is_named else ""))
                else:
                    lacking["value" if start and end else "time"] += 1
    remarks = tuple(f"left out {count} annotation(s) without a {what}" for what, count in lacking.items())
    return Coding(checked_spans(path, spans), remarks)


def _master_video(root: ElementTree.Element) -> dict[str, str]:
    media = sorted(root.iter("MEDIA_DESCRIPTOR"), key=lambda file: "video" not in file.get("MIME_TYPE", ""))
    return media[0].attrib if media else {}


def _timed_ancestor(annotation: ElementTree.Element, by_id: dict[str, ElementTree.Element]) -> ElementTree.Element:
    for _ in by_id:
        if "ANNOTATION_REF" not in annotation.attrib:
            return annotation
        annotation = by_id[annotation.attrib["ANNOTATION_REF"]]
    raise ValueError("annotations refer to each other in a circle")
