"""ELAN's `.eaf` files. One tier holds the labels."""

from pathlib import Path
from xml.etree import ElementTree

from gazecast.data.files import parsing
from gazecast.data.formats.spans import Coding, checked_spans, picked
from gazecast.data.recording import Span


def read_elan(path: Path, tier: str | None) -> Coding:
    with parsing(path, "an ELAN file"):
        root = ElementTree.parse(path).getroot()
        tiers = {element.attrib["TIER_ID"]: element.findall("ANNOTATION/*") for element in root.iter("TIER")}
        used = [name for name, annotations in tiers.items() if annotations]
        annotations = tiers[picked(path, "tier", tier, list(tiers) if tier else used or list(tiers))]
        # ELAN's time 0 lies at this point of the video.
        media = sorted(root.iter("MEDIA_DESCRIPTOR"), key=lambda file: "video" not in file.get("MIME_TYPE", ""))
        origin_ms = float(media[0].get("TIME_ORIGIN", 0)) if media else 0
        slots = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
        by_id = {annotation.attrib["ANNOTATION_ID"]: annotation for members in tiers.values() for annotation in members}

        spans = []
        for annotation in annotations:
            timed = _timed_ancestor(annotation, by_id)
            start, end = slots[timed.attrib["TIME_SLOT_REF1"]], slots[timed.attrib["TIME_SLOT_REF2"]]
            if start and end:
                label = annotation.findtext("ANNOTATION_VALUE", "").strip()
                spans.append(Span((float(start) + origin_ms) / 1000, (float(end) + origin_ms) / 1000, label))
    untimed = len(annotations) - len(spans)
    remarks = (f"left out {untimed} annotation(s) without a time",) if untimed else ()
    return Coding(checked_spans(path, spans), remarks)


def _timed_ancestor(annotation: ElementTree.Element, by_id: dict[str, ElementTree.Element]) -> ElementTree.Element:
    for _ in by_id:
        if "ANNOTATION_REF" not in annotation.attrib:
            return annotation
        annotation = by_id[annotation.attrib["ANNOTATION_REF"]]
    raise ValueError("annotations refer to each other in a circle")
