"""Numbers as bitmaps: slice ``n`` holds the jobs whose number has bit ``n`` set.

The numbers are times in seconds and durations in milliseconds. Forty slices answer any range or
histogram, where a bitmap per hour would leave the partial hours at the ends of every range to SQL.
"""

import sys
from array import array
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import compress

from pyroaring import BitMap64

Slices = Mapping[str, BitMap64]

_TOP = 39
# Numbers run from zero to below this. Adding it sets the top bit, whose slice therefore holds each
# job that has a number at all.
_OFFSET = 2**_TOP
_HAS_BIT = [bytes(byte >> bit & 1 for byte in range(256)) for bit in range(8)]
_EMPTY = BitMap64()


def slice_numbers(ids: Sequence[int], given: Sequence[int | None]) -> dict[str, BitMap64]:
    ids = list(compress(ids, (number is not None for number in given)))
    numbers = array("Q", [number + _OFFSET for number in given if number is not None])
    if sys.byteorder == "big":
        numbers.byteswap()
    packed, every = numbers.tobytes(), BitMap64(ids)
    slices = {}
    for bit in range(_TOP + 1):
        # One byte per job, made without a Python loop over the jobs.
        flags = packed[bit // 8 :: 8].translate(_HAS_BIT[bit % 8])
        if 1 in flags:
            slices[str(bit)] = BitMap64(list(compress(ids, flags))) if 0 in flags else every
    return slices


def with_number(slices: Slices) -> BitMap64:
    return slices.get(str(_TOP), _EMPTY)


def bits_of(slices: Slices) -> list[BitMap64]:
    """The slices from the lowest bit to the highest that any number has."""
    bits = [slices.get(str(bit), _EMPTY) for bit in range(_TOP)]
    while bits and not bits[-1]:
        bits.pop()
    return bits


def split(slices: Slices, cuts: Sequence[int], among: BitMap64) -> list[BitMap64]:
    """The jobs below the first of the sorted cuts, between each two, and from the last on."""
    cuts = [cut + _OFFSET for cut in cuts]
    parts = [BitMap64() for _ in range(len(cuts) + 1)]
    prefix, varying = _common_prefix(slices)
    # Each entry holds the jobs whose numbers are among the ``2 ** bits`` from ``low``.
    stack = [(among & with_number(slices), prefix, len(varying))]
    while stack:
        ids, low, bits = stack.pop()
        part = bisect_right(cuts, low)
        if part == len(cuts) or cuts[part] >= low + (1 << bits):
            parts[part] |= ids
            continue
        bits -= 1
        if upper := ids & varying[bits]:
            stack.append((upper, low + (1 << bits), bits))
            ids -= varying[bits]
        if ids:
            stack.append((ids, low, bits))
    return parts


def extremes(slices: Slices, among: BitMap64) -> list[BitMap64]:
    """The jobs with the least number and those with the greatest, if any of these has one."""
    least = greatest = among & with_number(slices)
    if not least:
        return []
    for ones in reversed(_common_prefix(slices)[1]):
        least, greatest = least - ones or least, greatest & ones or greatest
    return [least, greatest]


def bounds(slices: Slices, among: BitMap64) -> list[int]:
    """The least and the greatest of these jobs' numbers, if they have any."""
    ends, bits = map(BitMap64.min, extremes(slices, among)), bits_of(slices)
    return [sum((id in ones) << bit for bit, ones in enumerate(bits)) for id in ends]


def _common_prefix(slices: Slices) -> tuple[int, list[BitMap64]]:
    """The high bits that all of the numbers share, and the slices below those, lowest first."""
    varying = [slices.get(str(bit), _EMPTY) for bit in range(_TOP + 1)]
    prefix, jobs = 0, len(varying[_TOP])
    while varying and len(varying[-1]) in (0, jobs):
        prefix |= bool(varying.pop()) << len(varying)
    return prefix, varying
