"""What a classifier costs to run."""

import numpy as np
import torch

from gazecast.core.devices import CPU
from gazecast.core.distributed import ProcessGroup
from gazecast.core.runs import Run
from gazecast.data.splits import Split
from gazecast.models.activity.temporal import TemporalClassifier
from gazecast.models.flops import gflop_of
from tasks.activity.anticipated import AnticipatedGaze, own_gaze_run
from tasks.activity.backbone import encoder_of
from tasks.activity.clips import ClipSource, span_of
from tasks.activity.recognition import load_classifier
from tasks.activity.sequences import SequenceSource
from tasks.activity.settings import ArmSettings


def gflop_per_s(run: Run, settings: ArmSettings, split: Split) -> float:
    """For a second of the first training recording, in all networks. Decoding and optical flow are not counted."""
    activity, store, network = settings.activity, split.store, load_classifier(run, settings, CPU)
    first = np.flatnonzero(split.mask("train"))[:1]
    a_step, anticipated = 0.0, None
    if activity.gaze == "anticipated":
        maps = AnticipatedGaze(own_gaze_run(run), split, span_of(network, store.fps), CPU)
        a_step, anticipated = maps.gflop_a_step(first), maps.track()
    if isinstance(network, TemporalClassifier):
        source = SequenceSource(run, settings, split, anticipated, ProcessGroup(CPU))
        encoder = encoder_of(run, activity.backbone)
        width, height = encoder.frame_size(store.shards[store.recording_at[first[0]]].aspect, activity.frame_size)
        sequences = source.at(first[:, None] + np.arange(source.stride), first, first + 1)
        a_frame = gflop_of(lambda: (encoder(torch.zeros(1, height, width, 3)), network(sequences)))
        return (a_step + a_frame / source.stride) * store.fps
    clips = ClipSource(split, network.window, activity.gaze, anticipated, CPU).ending_at(first).seen()
    return (a_step + gflop_of(lambda: network(clips))) * store.fps
