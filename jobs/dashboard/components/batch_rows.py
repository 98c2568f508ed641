"""The rows of ``parts/batch_table.html``."""

from collections.abc import Iterable, Mapping
from typing import Any

from jobs.core.states import JobState
from jobs.dashboard.components.action_counts import Count
from jobs.dashboard.links import Link
from jobs.monitor.values import BatchSnapshot


def state_counts(counts: Mapping[Any, int], link: Link) -> list[Count]:
    return [Count(s, counts[s], link.set(state=s)) for s in JobState if counts.get(s)]


def batch_row(batch: BatchSnapshot) -> dict[str, Any]:
    link = Link.to("jobs").set(batch_id=batch.id)
    return {
        "batch": batch,
        "link": link,
        "counts": state_counts(batch.counts, link),
        "done": batch.counts.get(JobState.SUCCEEDED, 0),
        "total": sum(batch.counts.values()),
        "pruned": sum(batch.pruned.values()),
    }


def batch_rows(batches: Iterable[BatchSnapshot]) -> list[dict[str, Any]]:
    return [*map(batch_row, batches)]
