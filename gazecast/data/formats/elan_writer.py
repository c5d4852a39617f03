"""A draft as an ELAN file, in version 3.0 of its format."""

import mimetypes
import os
import re
from datetime import datetime
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from gazecast.data.drafts import NO_BOUTS, Draft, comment_on
from gazecast.data.formats.elan import COMMENT_TYPE, NAMED_TYPE, UNNAMED_TYPE

_AUTHOR = "gazecast (model-labelled)"
_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
_DEPENDENT = "Symbolic_Association"
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def elan_file(draft: Draft, folder: Path) -> bytes:
    """For a file in `folder`. Each tier has its classes as a vocabulary, and a dependent tier of confidences."""
    date = datetime.now().astimezone().isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR=_AUTHOR, DATE=date, FORMAT="3.0", VERSION="3.0")
    marked = [(bout, mark) for bout, mark in draft.marked() if bout.tier in draft.coded_tiers]
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if draft.video and Path(draft.video).is_file():
        _link(header, Path(draft.video), folder)
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(2 * len(marked))
    # Here too, as a coder may delete the tier of confidences.
    SubElement(header, "PROPERTY", NAME="gazecast-marks").text = " ".join(mark for _, mark in marked) or NO_BOUTS

    # Bouts share no slot, or moving the end of one would move the start of the next.
    edges = sorted(
        (time_s, number, side) for number, (bout, _) in enumerate(marked) for side, time_s in enumerate(bout[:2])
    )
    order, slots = SubElement(root, "TIME_ORDER"), {}
    for place, (time_s, number, side) in enumerate(edges, 1):
        slots[number, side] = f"ts{place}"
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{place}", TIME_VALUE=str(round(1000 * time_s)))

    types, taken = {}, set(draft.coded_tiers)
    for tier in draft.coded_tiers:
        name, types[tier] = tier or _free("activity", taken), f"{NAMED_TYPE} {tier}" if tier else UNNAMED_TYPE
        labels = SubElement(root, "TIER", TIER_ID=name, LINGUISTIC_TYPE_REF=types[tier], ANNOTATOR=_AUTHOR)
        comments_name = _free(f"{name} confidence", taken)
        comments = SubElement(root, "TIER", TIER_ID=comments_name, LINGUISTIC_TYPE_REF=COMMENT_TYPE, PARENT_REF=name)
        for number, (bout, mark) in enumerate(marked):
            if bout.tier == tier:
                own, other = f"a{2 * number + 1}", f"a{2 * number + 2}"
                times = {"TIME_SLOT_REF1": slots[number, 0], "TIME_SLOT_REF2": slots[number, 1]}
                _annotate(labels, "ALIGNABLE_ANNOTATION", bout.label, ANNOTATION_ID=own, **times)
                _annotate(comments, "REF_ANNOTATION", comment_on(bout, mark), ANNOTATION_ID=other, ANNOTATION_REF=own)
    _declare(root, {types[tier]: draft.classes[tier] for tier in types})
    indent(root)
    text = _NOT_IN_XML.sub("\ufffd", tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode()


def _link(header: Element, video: Path, folder: Path) -> None:
    """ELAN writes its addresses without escapes."""
    relative = Path(os.path.relpath(video, folder)).as_posix()
    kind = mimetypes.guess_type(video)[0] or ""
    SubElement(
        header,
        "MEDIA_DESCRIPTOR",
        MEDIA_URL=f"file:///{video.as_posix().lstrip('/')}",
        MIME_TYPE=kind if kind.startswith("video/") else "video/*",
        RELATIVE_MEDIA_URL=relative if relative.startswith("../") else f"./{relative}",
    )


def _free(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "'"
    taken.add(name)
    return name


def _annotate(tier: Element, kind: str, value: str, **attributes: str) -> None:
    SubElement(SubElement(SubElement(tier, "ANNOTATION"), kind, attributes), "ANNOTATION_VALUE").text = value


def _declare(root: Element, classes_by_type: dict[str, list[str]]) -> None:
    """In the order that the schema asks for."""
    for name in classes_by_type:
        SubElement(
            root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=name, TIME_ALIGNABLE="true", CONTROLLED_VOCABULARY_REF=name
        )
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=COMMENT_TYPE, TIME_ALIGNABLE="false", CONSTRAINTS=_DEPENDENT)
    SubElement(root, "LANGUAGE", LANG_ID="und")
    SubElement(root, "CONSTRAINT", STEREOTYPE=_DEPENDENT, DESCRIPTION="One annotation for each of the parent's")
    for name, classes in classes_by_type.items():
        vocabulary = SubElement(root, "CONTROLLED_VOCABULARY", CV_ID=name)
        SubElement(vocabulary, "DESCRIPTION", LANG_REF="und").text = "The classes that the model knows"
        for number, label in enumerate(classes):
            entry = SubElement(vocabulary, "CV_ENTRY_ML", CVE_ID=f"class{number}")
            SubElement(entry, "CVE_VALUE", LANG_REF="und").text = label
