"""The bulk action buttons that a list shows, given its filter and the user's permissions."""

from collections.abc import Mapping
from dataclasses import dataclass

from django.http import HttpRequest

from jobs.core.actions import MOVES_BY_QUERY, NEEDS_CONSENT, Action
from jobs.core.states import JobPhase, JobState
from jobs.dashboard.access import has_permission
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.links import Link, route

PERMISSIONS = {
    Action.REQUEUE: "requeue_job",
    Action.RUN_NOW: "requeue_job",
    Action.CANCEL: "cancel_job",
    Action.ERASE: "erase_job",
}
PAST_TENSE = {
    Action.REQUEUE: "Requeued",
    Action.CANCEL: "Cancelled",
    Action.RUN_NOW: "Brought forward",
    Action.ERASE: "Erased",
}


@dataclass(frozen=True, slots=True)
class ActionButton:
    action: Action
    text: str
    link: Link


def verb(action: Action) -> str:
    return action.replace("_", " ").capitalize()


def buttons_for_matching(
    request: HttpRequest, jobs: JobSet, counts: Mapping[str, int] | None = None
) -> list[ActionButton]:
    """Buttons that act on every matching job. ``counts`` is jobs per state and phase, if known."""
    query = jobs.query
    state = query.state or (JobState.SCHEDULED if query.phase else None)
    buttons = []
    for action, states in MOVES_BY_QUERY.items():
        if (
            query.is_empty
            or state not in (None, *states)
            or not has_permission(request, PERMISSIONS[action])
        ):
            continue
        if action is Action.RUN_NOW:
            # Some retrying jobs are due already, so only the confirmation knows the number.
            waiting = (JobPhase.LATER, JobPhase.RETRYING)
            wanted = state and (counts is None or any(counts.get(phase) for phase in waiting))
            text = "Run all now" if wanted else ""
        elif counts is None:
            text = f"{verb(action)} all matching"
        else:
            # The number that the confirmation starts with, unless every job there needs consent.
            included = sum(
                counts.get(name, 0) for name in states if name not in NEEDS_CONSENT[action]
            )
            movable = included or sum(counts.get(name, 0) for name in states)
            whole = movable == sum(counts.get(name, 0) for name in JobState)
            text = f"{verb(action)} {'all ' * whole}{movable:,}" if movable else ""
        if text:
            buttons.append(ActionButton(action, text, jobs.link.at("prepare-all", action)))
    return buttons


def buttons_for_dead_letters(request: HttpRequest, dead: JobSet) -> list[ActionButton]:
    return buttons_for_matching(request, dead, {JobState.DEAD_LETTERED: dead.count})


def buttons_for_selected(request: HttpRequest) -> list[ActionButton]:
    return [
        ActionButton(action, verb(action), Link(route("prepare-selected", action)))
        for action in MOVES_BY_QUERY
        if has_permission(request, PERMISSIONS[action])
    ]
