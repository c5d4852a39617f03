"""The settings of the activity task."""

from gazecast.core.sections import AugmentedTrainSettings, EvaluationSettings, RunSettings
from gazecast.core.settings import within
from gazecast.models.activity.settings import ClassifierSettings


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
