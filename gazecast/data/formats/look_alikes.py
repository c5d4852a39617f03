"""Files that resemble gaze in a scene video and are not."""

from pathlib import Path

from gazecast.core.errors import GazecastError
from gazecast.data.tables import has_header

_ARIA = (
    "Project Aria gaze angles, which have no place in the video without the device's calibration; "
    "project them to pixels with projectaria_tools, or use Ego-Exo4D's *_eye_gaze_2d.csv"
)
_PRO_LAB = "a Tobii Pro Lab export, which is not tied to a video file; use the recording from the glasses' SD card"
_REASON_BY_COLUMNS = {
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
    ("gaze_point_x",): _PRO_LAB,
    ("gaze_point_x_mcs_px",): _PRO_LAB,
    ("gaze_point_x_dacs_px",): _PRO_LAB,
    (
        "timestamp_ns",
        "gaze_x_px",
    ): "Pupil Labs gaze without the frames' times; keep it as gaze.csv beside world_timestamps.csv",
}


def refuse_look_alike(path: Path) -> None:
    for columns, reason in _REASON_BY_COLUMNS.items():
        if has_header(path, set(columns).issubset):
            raise GazecastError(f"{path}: holds {reason}")
