"""The counts on a bulk action's page, each with a link to the jobs that it counts."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from jobs import monitor
from jobs.core.actions import NEEDS_CONSENT, Action
from jobs.core.query import JobQuery
from jobs.core.states import JobPhase, JobState
from jobs.dashboard.layout import panel
from jobs.dashboard.links import Link
from jobs.monitor.selected import count_by_state, count_by_type
from jobs.operations.values import BulkAction

SHOWN_TYPES = 8

_OUTCOMES = {
    JobState.SCHEDULED: "waiting",
    JobState.RUNNING: "running",
    JobState.SUCCEEDED: "succeeded",
    JobState.DEAD_LETTERED: "failed",
    JobState.CANCELLED: "cancelled",
}


@dataclass(frozen=True, slots=True)
class Count:
    name: str
    jobs: int
    link: Link


@dataclass(frozen=True, slots=True)
class SelectedGroup:
    """The jobs of a prepared action that were chosen in one state."""

    state: JobState
    jobs: int
    link: Link
    types: list[Count]
    more_types: int
    needs_consent: bool
    is_included: bool


def selected_groups(bulk: BulkAction, link: Link, included: Collection[str]) -> list[SelectedGroup]:
    """Those that need consent come last. If counting the types takes too long, they are omitted."""
    states, optional = count_by_state(bulk.id), NEEDS_CONSENT[bulk.action]
    types = panel(lambda: {state: count_by_type(bulk.id, state) for state in states}) or {}
    groups = []
    for state in sorted(states, key=lambda state: state in optional):
        in_state, found = link.set(state=state), types.get(state, [])
        shown = [
            Count(t.value, t.count, in_state.set(wire_name=t.value)) for t in found[:SHOWN_TYPES]
        ]
        groups.append(
            SelectedGroup(
                state=state,
                jobs=states[state],
                link=in_state,
                types=shown,
                more_types=len(found) - len(shown),
                needs_consent=state in optional,
                is_included=state not in optional or state in included,
            )
        )
    return groups


@dataclass(frozen=True, slots=True)
class Outcomes:
    """Where the jobs that an action moved are now."""

    every: Count
    states: dict[JobState, Count]
    retrying: Count
    pruned: int


def outcomes(bulk: BulkAction, action_id: int) -> Outcomes:
    query = JobQuery(action_id=action_id)
    link = Link.of_query("jobs", query)
    counts = {facet.value: facet.count for facet in monitor.get_field_facet("state", query)}
    names, always = (
        dict(_OUTCOMES),
        {JobState.SCHEDULED, JobState.SUCCEEDED, JobState.DEAD_LETTERED},
    )
    if bulk.action is Action.REQUEUE:
        names[JobState.DEAD_LETTERED] = "failed again"
    elif bulk.action is Action.CANCEL:
        always = {JobState.CANCELLED}
    retrying = replace(query, phase=JobPhase.RETRYING)
    return Outcomes(
        every=Count("jobs", sum(counts.values()), link),
        states={
            state: Count(name, counts.get(state, 0), link.set(state=state))
            for state, name in names.items()
            if state in counts or state in always
        },
        retrying=Count("retrying", monitor.count_jobs(retrying), Link.of_query("jobs", retrying)),
        # A running action may have moved more since it was read.
        pruned=max(bulk.moved - sum(counts.values()), 0),
    )
