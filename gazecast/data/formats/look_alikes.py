"""Files that resemble gaze in a scene video and are not."""

from pathlib import Path

from gazecast.core.errors import GazecastError
from gazecast.data.tables import has_header

_ARIA = (
    "Project Aria gaze angles, which have no place in the video without the device's calibration; "
    "project them to pixels with projectaria_tools, or use Ego-Exo4D's *_eye_gaze_2d.csv"
)
_NO_GAZE = "a Tobii {} export, which needs Recording timestamp and Gaze point, and a name without .gaze"
_REASON_BY_COLUMNS: dict[tuple[str, ...], str] = {
    ("gaze_position_on_surface_x_normalized",): (
        "a Marker Mapper export, whose gaze lies on a surface and not in the scene video; "
        "download Timeseries Data + Scene Video"
    ),
    ("gaze_position_in_reference_image_x_px",): (
        "a Reference Image Mapper export, whose gaze lies in a still picture and not in the scene video; "
        "download Timeseries Data + Scene Video"
    ),
    ("on_surf", "x_norm"): "Pupil Core gaze on a surface, not in the scene video; use the export's gaze_positions.csv",
    ("tracking_timestamp_us", "pitch_rads_cpf"): _ARIA,
    ("calib_x_pixel",): "Aria pilot gaze, in a sideways image and without frame times; convert it to the plain layout",
    ("frame_idx", "norm_pos_x"): (
        "mobileGazeMapping gaze, which does not say where its origin is; use the tracker's own export"
    ),
    ("timestamp_ns", "gaze_x_px"): (
        "Pupil Labs gaze without the frames' times; keep it as gaze.csv beside world_timestamps.csv"
    ),
    ("participant_name", "recording_name"): _NO_GAZE.format("Pro Lab"),
    ("participantname", "recordingname"): _NO_GAZE.format("Studio"),
    **{(f"gaze_point_x{unit}",): _NO_GAZE.format("Pro Lab") for unit in ("", "_mcs_px", "_dacs_px")},
}


def look_alike(path: Path) -> str | None:
    """What a file holds, if it is one."""
    reasons = (reason for columns, reason in _REASON_BY_COLUMNS.items() if has_header(path, set(columns).issubset))
    return next((f"holds {reason}" for reason in reasons), None)


def refuse_look_alike(path: Path) -> None:
    if reason := look_alike(path):
        raise GazecastError(f"{path}: {reason}")
