"""From probabilities at each step to a timeline."""

import numpy as np

from gazecast.core.runs import Run

SWITCH_COSTS_S = (0.75, 0.5, 0.25, 0.1, 0)  # a change of class must gain as much as so many seconds at one nat a step


def switch_costs_s(run: Run) -> list[float]:
    """For each head: the one that was chosen, else the highest."""
    chosen, heads = run.description["switch_costs_s"] or [], len(run.description["classes"])
    return [*chosen, *[SWITCH_COSTS_S[0]] * (heads - len(chosen))]


class Paths:
    """The best path into each class, where each change of class costs `switch_cost` nats."""

    def __init__(self, classes: int, switch_cost: float) -> None:
        self._scores, self._switch_cost = np.zeros(classes), switch_cost  # the best of all has the score 0

    def extend(self, probabilities: np.ndarray) -> tuple[int, np.ndarray]:
        """By one step. Returns the class in which the best path ends, and which paths have stayed in their class."""
        stays = self._scores >= -self._switch_cost
        scores = np.maximum(self._scores, -self._switch_cost) + np.log(np.maximum(probabilities, 1e-9))
        self._scores = scores - scores.max()
        return int(scores.argmax()), stays


def decoded(probabilities: np.ndarray, switch_cost: float, causal: bool = False) -> np.ndarray:
    """Viterbi's path through `[steps, classes]`.

    If `causal`, each step is the end of the best path up to it, and is never revised.
    """
    paths = Paths(probabilities.shape[1], switch_cost)
    best, stays = np.empty(len(probabilities), np.int64), np.empty(probabilities.shape, bool)
    for step, own in enumerate(probabilities):
        best[step], stays[step] = paths.extend(own)
    if not causal:
        for step in range(len(best) - 1, 0, -1):
            if stays[step, best[step]]:
                best[step - 1] = best[step]
    return best
