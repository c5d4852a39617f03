"""The whole study, from its settings to its result."""

from dataclasses import replace

from gazecast.core.errors import GazecastError
from gazecast.core.results import Result
from gazecast.data.holding_out import decide_split
from gazecast.data.prepare import open_store, refuse_reading_a_store
from tasks.cues.catalogue import compute_cues
from tasks.cues.generalisation import add_generalisation
from tasks.cues.sample import draw_sample
from tasks.cues.settings import CuesSettings
from tasks.cues.study import CueEvaluator, score_cues


def study_cues(settings: CuesSettings) -> Result:
    if settings.data.cross_validates:
        raise GazecastError("the cue study does not cross-validate, so leave out data.folds")
    refuse_reading_a_store(settings.data)
    store = open_store(settings.data)
    split = decide_split(store, settings.data).only(lambda shard: shard.has_video and shard.has_gaze, "video or gaze")
    sample = draw_sample(replace(split, labelled_only=settings.data.labelled_only), settings.cues.frames)
    cues, evaluator = compute_cues(sample, settings.cues), CueEvaluator(sample)
    result = score_cues(cues, evaluator)
    if cues.recurrent:
        add_generalisation(result, cues.recurrent, cues.log_maps["recurrent"], evaluator)
    result.notes += [split.description, *split.notes, *store.remarks]
    result.data_name = settings.data.name
    return result
