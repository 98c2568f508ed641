"""Whatever rivals and workers do, an action moves just the jobs that are still as they were seen.

The model counts each job's changes by comparing whole snapshots, and never looks inside a tick.
"""

import re
from collections import Counter
from datetime import timedelta

from django.db import connection
from django.utils import timezone
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from jobs import monitor, operations
from jobs.testing import drain
from tests.dashboard.pages import HTMX
from tests.support.examples import examples
from tests.support.rows import make_job

STATES = ["dead_lettered", "cancelled", "succeeded", "scheduled"]
actions = st.sampled_from(["requeue", "cancel", "run_now"])
places = st.sets(st.sampled_from(range(len(STATES))), min_size=1)
rival_steps = st.lists(st.sampled_from(["requeue", "cancel", "run_now", "work"]), max_size=3)


class Machine(RuleBasedStateMachine):
    def __init__(self, reader, tally):
        super().__init__()
        self.reader, self.tally = reader, tally
        self.savepoint = connection.savepoint()
        self.ids = [
            make_job(
                state,
                wire_name="dashboard-leaky",
                kwargs={"token": "t", "fail": state == "dead_lettered"},
                due_at=timezone.now() + timedelta(days=1),
            )
            for state in STATES
        ]
        self.jobs, self.changes = {}, Counter()
        self.ticks, self.question = {}, None
        self.observe()
        self.refresh()

    def teardown(self):
        connection.savepoint_rollback(self.savepoint)

    def observe(self):
        """The jobs that have changed since the last call."""
        before, self.jobs = self.jobs, {job.id: job for job in monitor.get_jobs(self.ids)}
        changed = {id for id in self.ids if self.jobs[id] != before.get(id)}
        self.changes.update(changed)
        return changed

    def movable(self, action, seen):
        same = {id for id, (_, changes, _) in seen.items() if changes == self.changes[id]}
        for id in seen.keys() - same:
            then, now = seen[id][2], self.jobs[id]
            looks_same = (then.state, then.attempts) == (now.state, now.attempts)
            self.tally["round trips"] += looks_same and not operations.refusal(action, now)
        return {id for id in same if not operations.refusal(action, self.jobs[id])}

    @rule()
    def refresh(self):
        html = self.reader.client.get("/ops/jobs/", headers=HTMX).text
        self.shown = {
            int(id): (tick, self.changes[int(id)], self.jobs[int(id)])
            for tick, id in re.findall(r'type="checkbox" name="job" value="((\d+):[^"]+)"', html)
        }

    @rule(places=places)
    def tick(self, places):
        self.ticks |= {self.ids[place]: self.shown[self.ids[place]] for place in places}

    @rule(places=places, steps=rival_steps)
    def rival(self, places, steps):
        for step in steps:
            if step == "work":
                drain()
            else:
                getattr(operations, step)([self.ids[place] for place in places], actor="bob")
            self.observe()

    @rule(place=st.sampled_from(range(len(STATES))), action=actions)
    def press_a_jobs_button(self, place, action):
        id = self.ids[place]
        expected = self.movable(action, {id: self.shown[id]})
        seen = self.shown[id][0].partition(":")[2]
        self.reader.client.post(f"/ops/jobs/{id}/{action}/?seen={seen}")
        assert self.observe() == expected

    @precondition(lambda self: self.ticks)
    @rule(action=actions)
    def submit(self, action):
        posted = {"job": [tick for tick, _, _ in self.ticks.values()]}
        url = self.reader.client.post(f"/ops/jobs/ticked/{action}/", posted).url
        self.question = url.partition("?")[0], action, dict(self.ticks)
        assert not self.observe()

    @precondition(lambda self: self.question)
    @rule(included=st.sets(st.sampled_from(["succeeded", "cancelled"])))
    def confirm(self, included):
        (url, action, ticks), self.question, self.ticks = self.question, None, {}
        left_out = {"succeeded", "cancelled"} - included
        expected = {id for id in self.movable(action, ticks) if self.jobs[id].state not in left_out}
        self.reader.client.post(f"{url}confirm/", {"include": sorted(included)})
        assert self.observe() == expected
        self.tally["moved"] += len(expected)


def test_no_job_that_changed_since_it_was_seen_is_moved(operator, pytestconfig):
    tally = Counter()
    run_state_machine_as_test(
        lambda: Machine(operator, tally), settings=examples(60, stateful_step_count=30)
    )
    # The quick profile's few examples may never move a job.
    assert tally["moved"] or pytestconfig.option.no_release


def test_a_job_that_came_back_to_the_state_that_was_seen_is_not_moved(operator):
    """Random steps seldom get here."""
    machine = Machine(operator, tally := Counter())
    machine.tick({STATES.index("dead_lettered"), STATES.index("cancelled")})
    machine.rival({STATES.index("cancelled")}, ["requeue", "cancel"])
    machine.submit("requeue")
    machine.confirm({"cancelled"})
    assert tally == {"moved": 1, "round trips": 1}
