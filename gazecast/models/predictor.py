"""What evaluation takes: named predictions for a batch of windows, from a model or a baseline."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gazecast.core.batch import Batch


@dataclass(frozen=True)
class Predictor:
    """Yields for each name log maps `[batch, steps, 64, 64]`, places `[batch, steps, 2]`, or `Sharpened` maps.

    Calibration turns maps into a `Density`. Names may share work.
    """

    names: Sequence[str]
    predict: Callable[[Batch], Iterable[tuple[str, Any]]]

    @classmethod
    def of(cls, functions: Mapping[str, Callable[[Batch], Any]]) -> "Predictor":
        return cls(list(functions), lambda batch: ((name, function(batch)) for name, function in functions.items()))

    def __call__(self, batch: Batch) -> Iterable[tuple[str, Any]]:
        return self.predict(batch)

    def __add__(self, other: "Predictor") -> "Predictor":
        def both(batch: Batch) -> Iterator[tuple[str, Any]]:
            yield from self(batch)
            yield from other(batch)

        return Predictor([*self.names, *other.names], both)

    def renamed(self, new_names: Mapping[str, str]) -> "Predictor":
        """Only these predictions, under their new names."""

        def chosen(batch: Batch) -> Iterator[tuple[str, Any]]:
            return ((new_names[name], prediction) for name, prediction in self(batch) if name in new_names)

        return Predictor(list(new_names.values()), chosen)

    def once_a_step(self) -> "Predictor":
        """For predictions that ignore past gaze: made for one window of each step, and repeated for other observers."""

        def shared(batch: Batch) -> Iterable[tuple[str, Any]]:
            steps, repeats, counts = batch.position.unique_consecutive(return_inverse=True, return_counts=True)
            if len(steps) == len(repeats):
                return self(batch)
            firsts = counts.cumsum(0) - counts
            distinct = Batch._make(None if part is None else part[firsts] for part in batch)
            return ((name, prediction[repeats]) for name, prediction in self(distinct))

        return Predictor(self.names, shared)
