"""The releases of the reference workload. The last makes one tenant's jobs of one type slow."""

import random
from bisect import bisect
from dataclasses import dataclass

from backwave_dash.sample import jobs as types
from backwave_dash.sample import mix

# Each with the share of all jobs that come before it. The last is about half a day old.
RELEASES = {"v39": 0, "v40": 0.45, "v41": 0.8, "v42": 0.972}
*_, PREVIOUS, LATEST = RELEASES

SLOWDOWN = 3
# That type has this share of all jobs more in each of the last two releases, some of them the slow
# tenant's. Otherwise a small workload would hold too few of them to compare.
EXTRA_SHARE = 0.002
FEWEST_EXTRA = 300
SLOW_TENANTS_SHARE = 0.4
_MOST_LIKELY = 0.45

_SLOW_TYPES = (types.deliver_webhook, types.resize_image, types.sync_stock, types.book_shipment)


@dataclass(frozen=True, slots=True)
class Slowdown:
    tenant: str
    kind: mix.WorkloadType


class Deploys:
    def __init__(self, jobs: int, seed: int, *, slowdown: bool) -> None:
        self._names = list(RELEASES)
        self._starts = [share * jobs for share in RELEASES.values()]
        self.slowdown = slowdown_for(seed) if slowdown else None
        extra, ends = max(jobs * EXTRA_SHARE, FEWEST_EXTRA), [*self._starts[1:], jobs]
        self._chances = {
            name: min(extra / (end - start), _MOST_LIKELY)
            for name, start, end in zip(self._names, self._starts, ends, strict=True)
            if slowdown and name in (PREVIOUS, LATEST)
        }

    def hand_back_at(self, position: int) -> str:
        return self._names[bisect(self._starts, position) - 1]

    def is_extra_job(self, release: str, rng: random.Random) -> bool:
        return release in self._chances and rng.random() < self._chances[release]

    def factor(self, release: str, tenant: str, kind: mix.WorkloadType) -> int:
        """How many times as long as usual such a job runs."""
        return SLOWDOWN if release == LATEST and Slowdown(tenant, kind) == self.slowdown else 1


def slowdown_for(seed: int) -> Slowdown:
    job_type = _SLOW_TYPES[seed % len(_SLOW_TYPES)]
    kind = next(kind for kind in mix.WORKLOAD_TYPES if kind.job_type is job_type)
    return Slowdown(mix.TENANT.values[seed * 7 % 100], kind)
