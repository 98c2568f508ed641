"""The bitmap arithmetic, at sizes that tests with stored jobs do not reach."""

import random
from bisect import bisect_right

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyroaring import BitMap64

from jobs.index import slices
from jobs.index.intersections import Intersector

pytestmark = pytest.mark.database_independent

seconds = st.integers(1_700_000_000, 1_700_000_070) | st.integers(-(2**35), 2**37)
some_ids = st.sets(st.integers(0, 40)).map(BitMap64)


@given(
    times=st.lists(st.none() | seconds, max_size=40),
    cuts=st.sets(seconds, max_size=5).map(sorted),
    among=some_ids,
    sets=st.lists(some_ids, max_size=3),
)
def test_slices_split_jobs_and_find_their_ends(times, cuts, among, sets):
    sliced = slices.slice_times(range(len(times)), times)
    timed = {id: time for id, time in enumerate(times) if time is not None and id in among}
    parts = slices.split(sliced, cuts, among)
    placed = sorted((id, number) for number, part in enumerate(parts) for id in part)
    assert placed == [(id, bisect_right(cuts, time)) for id, time in timed.items()]
    for ids, ends in zip(sets, slices.extremes(sliced, among, sets), strict=True):
        own = {id: time for id, time in timed.items() if id in ids}
        extreme = {min(own.values(), default=None), max(own.values(), default=None)}
        assert set(ends) == {id for id, time in own.items() if time in extreme}


@pytest.mark.parametrize("first", [1, 2**40])
@pytest.mark.parametrize("size", [0, 3, 5000, 100_000])
def test_a_sieve_gives_what_an_intersection_does(first, size):
    rng, every = random.Random(size), range(first, first + 300_000)
    ids = BitMap64(rng.sample(every, size))
    values = {str(n): BitMap64(rng.sample(every, n)) for n in (1, 50, 2000, 50_000)}
    intersector = Intersector(ids, BitMap64(every))
    for other in values.values():
        assert intersector.overlap(other) == ids & other
        assert intersector.count(other, len(other)) == len(ids & other)
    counts = intersector.count_each(values, {value: int(value) for value in values})
    assert counts == {value: len(ids & other) for value, other in values.items() if ids & other}
