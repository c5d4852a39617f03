"""The settings of the cue study."""

from gazecast.core.settings import Settings, within
from tasks.gaze.settings import GazeDataSettings


class StudySettings(Settings):
    encoder: str | None = "resnet18.a1_in1k"  # a timm name or a folder; None leaves out the deep cues
    frames: int = within(60, 1e6, 3000)  # sampled over all splits, in short runs
    recurrent_steps: int = within(1, 1e6, 400)
    segmenter_steps: int = within(1, 1e6, 250)
    seed: int = within(0, 2**32, 0)


class CuesSettings(Settings):
    data: GazeDataSettings = GazeDataSettings()
    cues: StudySettings = StudySettings()
