import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gazecast.data.ranges import Ranges

pairs = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=6)


def both_ways(bounds):
    positions = {position for first, end in bounds for position in range(first, end)}
    return Ranges.covering([first for first, _ in bounds], [end for _, end in bounds]), positions


@given(pairs, pairs)
def test_ranges_behave_as_sets_of_positions(first, second):
    (ours, our_set), (theirs, their_set) = both_ways(first), both_ways(second)
    results = [
        (ours, our_set),
        (ours & theirs, our_set & their_set),
        (ours - theirs, our_set - their_set),
        (Ranges.union([ours, theirs]), our_set | their_set),
        (Ranges.of(ours.holds(np.arange(41))), our_set),
    ]
    for ranges, expected in results:
        assert ranges.positions().tolist() == sorted(expected) == np.flatnonzero(ranges.holds(np.arange(41))).tolist()
        assert ranges.numbers_of(ranges.positions()).tolist() == list(range(len(expected)))
