"""A check covers all the time since the last, and claims no more than it can know."""

from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import monitor, operations
from jobs.core.states import JobState
from jobs.store.prune import prune
from tests.alerts.conftest import alert, fail
from tests.alerts.test_checking import MINUTE, both_ways, linked_jobs, messages  # noqa: F401
from tests.support.rows import make_job


@pytest.mark.parametrize("is_checked", [True, False])
@pytest.mark.parametrize(("gap", "period"), [(0.5, "30 s"), (180, "3 h")])
def test_nothing_falls_between_checks(later, gap, period, is_checked):
    alert(window=timedelta(seconds=10))
    assert not is_checked or later() == []
    fail(50)
    alert(window=timedelta(seconds=10), above=3)
    assert later(gap) == [("a", None, True)]
    [(subject, body)] = messages()
    assert (subject, linked_jobs(body)) == (f"[FIRING] a: 50 dead letters in {period}", 50)
    assert "fires at more than 3 dead letters in 10 s" in body
    assert later(gap) == [("a", None, False)]


def test_a_rate_leaves_out_the_time_whose_successes_are_pruned(later, configure):
    rule = {"measure": "failure_rate", "above": 0.5, "window": 60 * MINUTE, "min_jobs": 2}
    alert(**rule), fail(2), later(0.1)
    operations.delete_alert("a")
    for _ in range(8):
        make_job("succeeded")
    later(5), alert(**rule)
    assert sum(count for _, count in prune({JobState.SUCCEEDED: MINUTE})) == 8
    assert later() == []
    fail(2)
    assert later() == [("a", None, True)]
    assert "among 2 jobs in 5 min" in messages()[-1][0]

    configure(RETENTION={"succeeded": "30m"})
    with pytest.raises(operations.ActionRefused, match="pruned after 30 min"):
        alert(**rule)


def test_the_link_of_a_wait_opens_only_the_jobs_that_wait(later):
    alert(measure="oldest_wait", above=5 * MINUTE)
    (
        make_job(),
        make_job(due_at=timezone.now() + 60 * MINUTE),
        make_job(due_at=timezone.now() + 5 * MINUTE),
    )
    assert later(6) == [("a", None, True)]
    assert (linked_jobs(body := messages()[0][1]), "first=longest_wait" in body) == (1, True)


def test_a_rule_says_that_no_job_has_its_key(later):
    alert(per="tennant"), alert("b", per="tenant"), fail(1), later()
    assert [each.problem for each in monitor.list_alerts()] == ["No job has the key tennant.", ""]
