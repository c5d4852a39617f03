"""What Pupil Labs' Neon and Invisible share, in their cloud exports and native files."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazecast.data.formats.spans import Coding
from gazecast.data.recording import Gaze, Recording
from gazecast.data.timing import end_of_frames

PHONE_STAMPS = r"(?:Neon Scene Camera|PI world) v1 ps(\d+)\.time"
DRAWN_ON = "a Player's export, with the gaze drawn on it, which would show a model its target"


class Glasses(NamedTuple):
    width: int
    height: int
    fov_deg: tuple[float, float]

    def recording(
        self, name: str, gaze: Gaze, video: Path | None, frame_times_s: np.ndarray, info: dict, labels: Coding
    ) -> Recording:
        return Recording(
            name,
            gaze,
            video,
            frame_times_s,
            duration_s=end_of_frames(frame_times_s),
            aspect=self.width / self.height,
            fov_deg=self.fov_deg,
            subject=str(info.get("wearer_name") or info.get("wearer_id") or ""),
            segments=labels.spans,
            remarks=labels.remarks,
        )


NEON = Glasses(1600, 1200, (103, 77))
INVISIBLE = Glasses(1088, 1080, (82, 82))
