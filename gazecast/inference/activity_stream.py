"""Recognising activities step by step, as frames and gaze samples arrive."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor

from gazecast.core.devices import pick_device, to_device
from gazecast.core.errors import GazecastError
from gazecast.core.runs import Run
from gazecast.core.storage import Address
from gazecast.inference.anticipator import Anticipator
from gazecast.inference.pushed import checked_frame, checked_place, scaled
from gazecast.models.activity.decoding import Paths, switch_costs_s
from gazecast.models.activity.gaze_maps import (
    SIGMA_ON_TOKENS,
    coarse,
    constant_maps,
    crop_places,
    cropped,
    drawn_gaze,
    size_to_crop,
)
from gazecast.models.activity.loading import (
    classifier_settings_of,
    encoder_of,
    is_exact,
    load_classifier,
    main_arm,
    own_gaze_run,
)
from gazecast.models.activity.temporal import Sequences, TemporalClassifier
from gazecast.models.backbones.motion import motion_between, motion_frame_size
from gazecast.models.backbones.tokens import summarised


@dataclass(frozen=True)
class Activity:
    """What is being done at one step, by tier. A run with one tier and no name for it calls that ""."""

    labels: dict[str, str]
    probabilities: dict[str, dict[str, float]]  # of each class

    @property
    def label(self) -> str:
        """Of the first tier."""
        return next(iter(self.labels.values()))


class ActivityStream:
    """Gives what `label` would write for the frames that have been pushed."""

    def __init__(self, run: Address, inputs: str | None = None, device: str | torch.device = "auto") -> None:
        self.run, self._device = Run(run), pick_device(device)
        if inputs is not None:
            raise GazecastError(f"{self.run} labels activities, so inputs would have no effect")
        if self.run.description["arms"]:
            self.run = main_arm(self.run)
        self.run.require_weights()
        settings, self.fps = classifier_settings_of(self.run)
        if not (settings.is_pretrained and settings.is_causal) or settings.heads == "gaze":
            raise GazecastError(f"{self.run} cannot label live video; train a pretrained backbone with --causal")
        self._settings, self._place = settings, self.run.description["fixed_gaze"]
        self.classes: dict[str, list[str]] = self.run.description["classes"]
        self._network = cast(TemporalClassifier, load_classifier(self.run, self._device))
        self._frame_encoder = encoder_of(self.run, settings.backbone, settings.tuned_blocks)
        self._crop_encoder = encoder_of(self.run, settings.backbone)
        self._lags, self._is_exact = self._frame_encoder.window.frame_lags(self.fps), is_exact(self.run)
        self._anticipator = None
        if settings.gaze == "anticipated":
            self._anticipator = Anticipator(own_gaze_run(self.run), device=self._device)
            self._anticipator.fps = self.fps
            self._kind = self._anticipator.forecaster.kind_without_tracker(self._anticipator.run)
        self.reset()

    def reset(self) -> None:
        """Forget the past, as at a cut."""
        stride = self._network.stride
        kept = -(-self._network.reach // stride) + 1  # strides
        self._tokens: deque[np.ndarray] = deque(maxlen=kept)
        self._motion: deque[np.ndarray] = deque(maxlen=kept * stride)
        self._maps: deque[Tensor] = deque(maxlen=kept * stride)
        self._frames: deque[list[np.ndarray]] = deque(maxlen=int(self._lags.max()) + 1)
        self._before: np.ndarray | None = None  # the latest frame, at the size for motion
        self._pushed = 0
        self._shape: tuple[int, ...] = ()
        pairs = zip(self.classes.values(), switch_costs_s(self.run), strict=True)
        self._paths = [Paths(len(classes), cost_s * self.fps) for classes, cost_s in pairs]
        if self._anticipator:
            self._anticipator.reset()

    @torch.inference_mode()
    def push(self, frame: np.ndarray, gaze: Sequence[float] | np.ndarray | None = None) -> Activity:
        """Take the next step's RGB uint8 frame, and for the arm `true` its gaze (x, y in 0-1; None or NaN if lost)."""
        frame, place = checked_frame(frame), checked_place(gaze)
        if self._pushed and frame.shape != self._shape:
            raise GazecastError(f"the frames were {self._shape}, and this is {frame.shape}; call reset() first")
        self._shape, aspect = frame.shape, frame.shape[1] / frame.shape[0]
        if self._settings.gaze != "none":
            self._maps.append(self._map_of(frame, place))
        if self._network.has_motion:
            small = scaled(frame, motion_frame_size(aspect))
            self._motion.append(motion_between(self._before, small, self.fps))
            self._before = small
        self._encode(frame, aspect)
        self._pushed += 1

        labels, probabilities = {}, {}
        by_tier = self._logits().split([len(classes) for classes in self.classes.values()])
        for (tier, classes), logits, paths in zip(self.classes.items(), by_tier, self._paths, strict=True):
            shares = logits.softmax(0).cpu().numpy()
            labels[tier] = classes[paths.extend(shares)[0]]
            probabilities[tier] = dict(zip(classes, shares.tolist(), strict=True))
        return Activity(labels, probabilities)

    def _map_of(self, frame: np.ndarray, place: np.ndarray) -> Tensor:
        if self._anticipator:
            frames = [scaled(frame, size)[None] for size in self._anticipator.frame_sizes]
            window = self._anticipator.advance(frames, np.full((1, 2), np.nan))
            return coarse(self._anticipator.forecaster.density(window, self._kind, 1).grid())[0, 0].float()
        if self._settings.gaze == "true":
            return drawn_gaze(to_device(place[None].astype(np.float32), self._device), SIGMA_ON_TOKENS)
        return constant_maps(self._place, (), self._device)

    def _encode(self, frame: np.ndarray, aspect: float) -> None:
        settings, is_due = self._settings, self._pushed % self._network.stride == 0
        if not is_due and len(self._lags) == 1:
            return
        sizes = [self._frame_encoder.frame_size(aspect, settings.frame_side)]
        side = self._crop_encoder.frame_size(1, settings.crop_side)[0]
        if settings.crop_side:
            sizes.append(size_to_crop(aspect, side))
        self._frames.append([scaled(frame, size) for size in sizes])
        if not is_due:
            return
        shown = [self._frames[max(0, len(self._frames) - 1 - lag)] for lag in self._lags]
        clips = [np.stack(frames) for frames in zip(*shown, strict=True)]
        tokens = [self._frame_encoder(clips[0][None], self._device, self._is_exact)]
        if settings.crop_side:
            crop = cropped(clips[1], crop_places(self._maps[-1][None])[0], side)
            tokens.append(summarised(self._crop_encoder(crop[None], self._device, self._is_exact)))
        self._tokens.append(np.concatenate(tokens, 1)[0])

    def _logits(self) -> Tensor:
        """The memory is made whole strides by padding its end, which a causal model does not read."""
        device, stride, count = self._device, self._network.stride, len(self._tokens)
        steps = count * stride - -self._pushed % stride
        rows = np.minimum(np.arange(count * stride), steps - 1) - steps
        motion = to_device(np.stack(self._motion)[None, rows], device) if self._motion else None
        gaze_maps = torch.stack(list(self._maps))[None, rows] if self._maps else None
        present = torch.ones(1, count * stride, dtype=torch.bool, device=device)
        tokens = to_device(np.stack(self._tokens)[None], device)
        logits = self._network(Sequences(tokens, present[:, ::stride], motion, gaze_maps, present))
        return logits[0, steps - 1]  # type: ignore[no-any-return]
