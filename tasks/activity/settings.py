"""The settings of the activity task."""

from collections.abc import Mapping
from typing import Any

from gazecast.core.sections import AugmentedTrainSettings, EvaluationSettings, RunSettings
from gazecast.core.settings import within
from gazecast.models.activity.settings import CLIP_BACKBONES, ClassifierSettings

# A pretrained backbone leaves little to learn, and each of a batch's sequences has many labelled steps.
FOR_PRETRAINED = {
    "train.steps": 300,
    "train.batch_size": 16,
    "train.optimiser": "adam",
    "train.learning_rate": 4e-3,
    "train.weight_decay": 1.0,
    "train.validate_every": 100,
}


def names_pretrained_backbone(changes: Mapping[str, Any]) -> bool:
    return changes.get("activity.backbone", "c3d") not in CLIP_BACKBONES


class ArmSettings(RunSettings):
    """Of one classifier."""

    # A mirror image may be another class (left, right), and all arms must train equally long.
    train: AugmentedTrainSettings = AugmentedTrainSettings(steps=2000, flip=False, patience=0, validation_windows=1024)
    activity: ClassifierSettings = ClassifierSettings()
    evaluation: EvaluationSettings = EvaluationSettings()  # of a gaze head, and of a gaze model that is trained


class ComparedClassifierSettings(ClassifierSettings):
    joint: bool = False  # also train gaze and activity on one encoder, and gaze alone
    seeds: int = within(1, 100, 1)


class ComparisonSettings(ArmSettings):
    activity: ComparedClassifierSettings = ComparedClassifierSettings()

    def of_arm(self) -> ArmSettings:
        activity = ClassifierSettings(**self.activity.model_dump(exclude={"joint", "seeds"}))
        return ArmSettings(data=self.data, train=self.train, activity=activity, evaluation=self.evaluation)
