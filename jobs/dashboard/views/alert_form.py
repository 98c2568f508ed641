"""The form that makes or changes an alert, and shows what it would fire for now."""

from datetime import datetime, timedelta
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse

from jobs import monitor
from jobs.alerts.actions import save_rule
from jobs.alerts.measures import Window
from jobs.alerts.rule import SET_BY_THE_RULE, InvalidRule, Rule, as_typed, checked_rule, parse_rule
from jobs.conf import MAX_NAME_LENGTH, config
from jobs.core.fields import TIME_FILTERS
from jobs.core.states import AlertMeasure, JobState
from jobs.dashboard.access import form_page, require_permission
from jobs.dashboard.components.alert_rows import value_row
from jobs.dashboard.components.filter_bar import chips
from jobs.dashboard.components.hints import exclusion_hints, hints
from jobs.dashboard.layout import panel, render
from jobs.dashboard.links import Link, Redirect, route
from jobs.dashboard.views.alerts import find_alert
from jobs.dashboard.views.filter_form import submitted_filter
from jobs.filters.saved import parse_saved
from jobs.monitor.breakdown import MIN_JOBS
from jobs.operations.values import ActionRefused

SHOWN_VALUES = 10
MEASURES = {
    AlertMeasure.DEAD_LETTERS: "dead letters",
    AlertMeasure.FAILURE_RATE: "failure rate",
    AlertMeasure.NEW_FAILURE: "new or regressed failures",
    AlertMeasure.OLDEST_WAIT: "oldest wait",
    AlertMeasure.RUN_P95: "run time, p95",
}
_INPUTS = ("name", "filter", "measure", "above", "window", "per", "min_jobs", "channel", "seen")


@form_page
def new_alert(request: HttpRequest) -> HttpResponse:
    require_permission(request, "manage_alerts")
    page, _, filters = submitted_filter(request)
    # The measure and the window take the place of these.
    left_out: dict[str, Any] = dict.fromkeys(("state", "phase", *TIME_FILTERS, *SET_BY_THE_RULE))
    measure, above = AlertMeasure.DEAD_LETTERS, "5"
    if page in ("timings", "comparison"):
        measure, above = AlertMeasure.RUN_P95, "10s"
    elif filters.query.phase or filters.query.state is JobState.SCHEDULED:
        measure, above = AlertMeasure.OLDEST_WAIT, "5m"
    start = {
        "filter": Link.of_filter("jobs", filters).set(**left_out).query_string,
        "measure": measure,
        "above": above,
        "window": "10m",
        "min_jobs": str(MIN_JOBS),
        "channel": next(iter(config().alert_channels), ""),
    }
    return _form(request, start, None)


@form_page
def edit_alert(request: HttpRequest, id: int) -> HttpResponse:
    require_permission(request, "manage_alerts")
    alert = find_alert(id)
    start = {
        "name": alert.name,
        "filter": alert.filter,
        "measure": alert.measure,
        "above": as_typed(alert.above),
        "window": as_typed(alert.window),
        "per": alert.per or "",
        "min_jobs": str(alert.min_jobs),
        "channel": alert.channel or "",
        "seen": alert.saved_at.isoformat(),
    }
    return _form(request, start, alert.saved_at)


def _form(request: HttpRequest, start: dict[str, str], saved_at: datetime | None) -> HttpResponse:
    """``saved_at`` is that of the alert which is being changed."""
    is_post = request.method == "POST"
    typed = {name: (request.POST if is_post else start).get(name, "") for name in _INPUTS}
    if saved_at:
        typed["name"] = start["name"]
    problems, rule = {}, None
    try:
        rule = checked_rule(**parse_rule(typed))
        if is_post and "save" in request.POST:
            # A time that is not the stored one stands for any earlier version.
            is_current = typed["seen"] == start.get("seen")
            seen = saved_at and (saved_at if is_current else saved_at - timedelta.resolution)
            save_rule(
                typed["name"],
                rule,
                typed["channel"] or None,
                actor=request.user,
                seen=seen or False,
            )
            text = f"Saved the alert “{typed['name'].strip()}”."
            messages.success(request, text, fail_silently=True)
            return Redirect(route("alerts"))
    except InvalidRule as error:
        problems[error.name] = error.message
    except ActionRefused as refusal:
        problems["save"] = str(refusal)
        # Having been told, the user may save over the other change.
        typed["seen"] = start.get("seen", "")
    channels = dict.fromkeys([*config().alert_channels, *filter(None, [typed["channel"]])])
    context = {
        "section": "alerts",
        "is_new": not saved_at,
        "typed": typed,
        "problems": problems,
        "measures": MEASURES,
        "channels": channels,
        "keys": panel(lambda: monitor.suggest_keys("", limit=30)),
        "max_name": MAX_NAME_LENGTH,
        "rule": rule,
        "preview": rule and panel(lambda: _preview(rule)),
    }
    response = render(request, "alert_form", context)
    response.status_code = 400 if problems else 200
    return response


def _preview(rule: Rule) -> dict[str, Any]:
    window, link = Window.now(rule), Link.of_filter("jobs", parse_saved(rule.filter))
    readings = sorted(
        window.read().items(),
        key=lambda each: (not each[1].is_above(rule), -each[1].figure, each[0]),
    )
    matches_nothing = not monitor.list_jobs(window.query, limit=1)
    return {
        "chips": chips(link),
        "firing": sum(reading.is_above(rule) for _, reading in readings),
        "rows": [
            value_row(window, value, reading.figure)
            | {"fires": reading.is_above(rule), "is_sure": reading.is_sure(rule)}
            for value, reading in readings[:SHOWN_VALUES]
        ],
        "more": len(readings[SHOWN_VALUES:]),
        "matches_nothing": matches_nothing,
        "hints": matches_nothing and hints(link, window.query),
        "exclusion_hints": exclusion_hints(link, window.query),
        "lacks_key": bool(rule.per and not monitor.get_tag_facet(rule.per, window.query, limit=1)),
    }
