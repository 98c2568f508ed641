"""The bitmap arithmetic, at sizes that tests with stored jobs do not reach."""

import random
from bisect import bisect_right

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyroaring import BitMap64

from jobs.index import slices, terms
from jobs.index.bands import SlicedDurations
from jobs.index.durations import Durations
from jobs.index.intersections import Intersector
from jobs.index.memos import Memos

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


@pytest.mark.parametrize("spread", [0, 0.3, 1, 4])
@pytest.mark.parametrize("changed", [0, 3, 400, 3000])
def test_durations_give_what_sorting_and_adding_do(monkeypatch, changed, spread):
    monkeypatch.setattr(terms, "BLOCK_SIZE", 2**14)
    rng = random.Random(changed)
    every = {id: min(int(rng.lognormvariate(3, spread)), 2**39 - 1) for id in range(0, 90_000, 30)}
    sliced = slices.slice_numbers(list(every), list(every.values()))
    # Some of the changed ones are longer than any slice can hold.
    fresh = {id: int(rng.lognormvariate(3, 3 * spread)) for id in rng.sample(list(every), changed)}
    stored = BitMap64(every.keys() - fresh.keys())
    durations = Durations(SlicedDurations(sliced), stored, fresh, Memos().of)
    every |= fresh
    names = rng.choices(range(200), [1 / rank for rank in range(1, 201)], k=len(every))
    groups = {str(name): BitMap64() for name in names}
    for id, name in zip(every, names, strict=True):
        groups[str(name)].add(id)
    totals = {name: sum(every[id] for id in ids) for name, ids in groups.items()}
    assert durations.total() == sum(every.values())
    assert durations.at_ranks(None, range(1, len(every) + 1)) == sorted(every.values())
    for name, ids in groups.items():
        ordered = sorted(every[id] for id in ids)
        ranks = [len(ids), 1, *rng.choices(range(1, len(ids) + 1), k=3)]
        assert durations.at_ranks(ids, ranks) == [ordered[rank - 1] for rank in ranks]
        assert durations.total(ids) == totals[name]
        for ms in (0, rng.choice(ordered), ordered[-1], ordered[-1] + 1):
            assert list(durations.at_least(ids, ms)) == [id for id in ids if every[id] >= ms]
    sizes = {name: len(ids) for name, ids in groups.items()}
    for limit in (1, 5, 20):
        found = durations.largest_totals(sizes, groups.get, limit)
        last = sorted(totals.values())[-limit]
        assert totals.items() >= found.items() >= {(n, t) for n, t in totals.items() if t >= last}
        assert spread > 1 or changed > 3 or len(found) < len(groups) / 2
