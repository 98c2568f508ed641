"""The bitmap arithmetic, at sizes that tests with stored jobs do not reach."""

import random
from bisect import bisect_right
from statistics import median_low

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyroaring import BitMap64

from jobs.index import slices
from jobs.index.durations import Durations
from jobs.index.intersections import count_many

pytestmark = pytest.mark.database_independent

seconds = st.integers(1_700_000_000, 1_700_000_070) | st.integers(0, 2**39 - 1)
some_ids = st.sets(st.integers(0, 40)).map(BitMap64)


@given(
    times=st.lists(st.none() | seconds, max_size=40),
    cuts=st.sets(seconds, max_size=5).map(sorted),
    among=some_ids,
)
def test_slices_split_jobs_and_find_their_ends(times, cuts, among):
    sliced = slices.slice_numbers(range(len(times)), times)
    timed = {id: time for id, time in enumerate(times) if time is not None and id in among}
    parts = slices.split(sliced, cuts, among)
    placed = sorted((id, number) for number, part in enumerate(parts) for id in part)
    assert placed == [(id, bisect_right(cuts, time)) for id, time in timed.items()]
    assert slices.bounds(sliced, among) == [end(timed.values()) for end in (min, max) if timed]
    assert list(map(set, slices.extremes(sliced, among))) == [
        {id for id, time in timed.items() if time == end} for end in slices.bounds(sliced, among)
    ]


@pytest.mark.parametrize("first", [1, 2**40])
@pytest.mark.parametrize("size", [0, 3, 5000, 100_000])
def test_counting_by_the_complement_gives_what_an_intersection_does(first, size):
    rng, every = random.Random(size), range(first, first + 300_000)
    ids = BitMap64(rng.sample(every, size))
    values = {str(n): BitMap64(rng.sample(every, n)) for n in (1, 50, 2000, 50_000)}
    counts = count_many(ids, BitMap64(every), values, {value: int(value) for value in values})
    assert counts == {value: len(ids & other) for value, other in values.items() if ids & other}


@pytest.mark.parametrize("spread", [0, 0.3, 1, 4])
def test_durations_give_what_sorting_and_adding_do(spread):
    rng = random.Random(spread)
    every = {id: min(int(rng.lognormvariate(3, spread)), 2**39 - 1) for id in range(0, 90_000, 30)}
    # One job has a duration and is not selected, and one is selected and has none.
    sliced = slices.slice_numbers([*every, 1, 2], [*every.values(), 10**6, None])
    selected = BitMap64([*every, 2])
    durations = Durations(sliced, selected)
    names = rng.choices(range(200), [1 / rank for rank in range(1, 201)], k=len(every))
    groups = {str(name): BitMap64() for name in names}
    for id, name in zip(every, names, strict=True):
        groups[str(name)].add(id)
    totals = {name: sum(every[id] for id in ids) for name, ids in groups.items()}
    assert durations.total(BitMap64([*every, 1, 2])) == sum(every.values())
    assert durations.at_ranks(selected, range(1, len(every) + 1)) == sorted(every.values())
    for name, ids in groups.items():
        ordered = sorted(every[id] for id in ids)
        ranks = [len(ids), 1, *rng.choices(range(1, len(ids) + 1), k=3)]
        assert durations.at_ranks(ids, ranks) == [ordered[rank - 1] for rank in ranks]
        assert durations.total(ids) == totals[name]
    sizes = {name: len(ids) for name, ids in groups.items()}
    middles = {name: (size + 1) // 2 for name, size in sizes.items()}
    medians = {name: median_low(every[id] for id in ids) for name, ids in groups.items()}
    for limit in (1, 5, 20):
        found = durations.largest_at_rank(groups, sizes, middles, limit)
        last = sorted(medians.values())[-limit]
        assert medians.items() >= found.items() >= {(n, m) for n, m in medians.items() if m >= last}
        found = durations.largest_totals(groups, sizes, limit)
        last = sorted(totals.values())[-limit]
        assert totals.items() >= found.items() >= {(n, t) for n, t in totals.items() if t >= last}
        assert spread > 1 or len(found) < len(groups) / 2
