"""Failed attempts within a page's filter and period: their counts, their chart and their links."""

from dataclasses import dataclass, replace

from jobs.core.query import JobQuery
from jobs.dashboard.components import charts
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.components.periods import Period
from jobs.dashboard.components.release_marks import release_marks
from jobs.dashboard.formatting import count_with_noun
from jobs.dashboard.links import Link
from jobs.monitor.triage.history import FailureHistory, FailurePeriod, read_history


@dataclass(frozen=True, slots=True)
class RecentFailures:
    history: FailureHistory
    query: JobQuery
    link: Link
    """Both select the jobs that the history counts."""
    is_cut: bool
    """The filter's own times leave out some of the period."""

    def chart(self, height: int) -> charts.Chart:
        periods = self.history.periods
        dead = sum(each.dead_lettered for each in periods)
        others = sum(each.attempts for each in periods) - dead
        legend = [
            charts.LegendEntry("dead_lettered", f"{dead:,} ended in a dead letter", None),
            charts.LegendEntry("retrying", f"{others:,} did not", None),
            charts.LegendEntry("", f"in {count_with_noun(self.history.jobs, 'job')}", self.link),
        ]
        chart = charts.draw(list(map(self._column, periods)), legend, "failed attempts", height)
        return replace(chart, releases=release_marks([periods[0].since, periods[-1].until]))

    def _column(self, period: FailurePeriod) -> charts.Column:
        dead, attempts = period.dead_lettered, count_with_noun(period.attempts, "failed attempt")
        since = max(period.since, self.query.failed_since or period.since)
        until = min(period.until, self.query.failed_until or period.until)
        return charts.Column(
            period.since,
            period.until,
            {"dead_lettered": dead, "retrying": period.attempts - dead},
            f", {attempts}, of which {dead:,} ended in a dead letter: "
            f"{count_with_noun(period.jobs, 'job')}",
            self.link.during("failed", since, until),
        )


def recent_failures(period: Period, jobs: JobSet) -> RecentFailures:
    """A filter on when jobs finished applies to when they failed, which no requeue changes."""
    query = jobs.query
    since = max(filter(None, (period.since, query.finished_since, query.failed_since)))
    until = min(filter(None, (query.finished_until, query.failed_until)), default=None)
    hit = jobs.where(
        finished_since=None, finished_until=None, failed_since=since, failed_until=until
    )
    is_cut = since > period.since or until is not None
    return RecentFailures(read_history(period.edges, hit.query), hit.query, hit.link, is_cut)
