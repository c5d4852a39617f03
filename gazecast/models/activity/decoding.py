"""From probabilities at each step to a timeline."""

import numpy as np


def decoded(probabilities: np.ndarray, switch_cost: float, causal: bool = False) -> np.ndarray:
    """Viterbi's path through `[steps, classes]`, where each change of class costs `switch_cost` nats.

    If `causal`, each step is the end of the best path up to it, and is never revised.
    """
    log_probabilities = np.log(np.maximum(probabilities, 1e-9))
    best, stays = np.empty(len(probabilities), np.int64), np.empty(probabilities.shape, bool)
    scores = np.zeros(probabilities.shape[1])  # of the best path into each class, less the best of all
    for step, own in enumerate(log_probabilities):
        stays[step] = scores >= -switch_cost
        scores = np.maximum(scores, -switch_cost) + own
        best[step] = scores.argmax()
        scores -= scores[best[step]]
    if not causal:
        for step in range(len(best) - 1, 0, -1):
            if stays[step, best[step]]:
                best[step - 1] = best[step]
    return best
