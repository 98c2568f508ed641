"""Filters that never repeat, so that no figure is that of a cache which a user's click would miss.

Each call of a scope gives other jobs, about as many as the last: it leaves out a new pair of
middling tenants, who have about 1% of the jobs, or it takes the next tenant in size.
"""

import itertools
import random
from dataclasses import dataclass
from urllib.parse import urlencode

from jobs import JobQuery, JobTagPredicate, monitor


@dataclass(frozen=True)
class Filter:
    """A state or a tag, less the tags ``without``.

    A tag is a key and a value. A label has no key, and "has this key" has no value.
    """

    state: str | None = None
    tag: tuple | None = None
    without: tuple = ()

    @property
    def query(self):
        return JobQuery(
            state=self.state,
            tag_predicates=[JobTagPredicate(*self.tag)] if self.tag else [],
            excluded_tags=[JobTagPredicate(*tag) for tag in self.without],
        )

    @property
    def parameters(self):
        pairs = [(f"not.tag.{key}", value) for key, value in self.without]
        if self.tag:
            key, value = self.tag
            pairs.append((f"tag.{key}" if key else "label", value) if value else ("has", key))
        return urlencode([*pairs, ("state", self.state)] if self.state else pairs)

    def condition(self, id):
        """In SQL, on the column ``id`` of any table."""
        # Beside the subquery, the exclusion would lead PostgreSQL to a plan six times as slow.
        if self.state:
            jobs = f"SELECT id FROM backwave_job WHERE state = '{self.state}'"
            return f"{id} IN ({jobs} AND {self._kept('id')})"
        if self.tag:
            return f"{id} IN ({_tagged(self.tag)} AND {self._kept('job_id')})"
        return self._kept(id)

    def _kept(self, id):
        excluded = " UNION ALL ".join(map(_tagged, self.without))
        return f"{id} NOT IN ({excluded})" if excluded else "true"


def _tagged(tag):
    key, value = tag
    which = f"key = '{key}'" if key else "key IS NULL"
    which += f" AND value = '{value}'" if value else ""
    return f"SELECT job_id FROM backwave_tag WHERE {which}"


def make_scopes():
    """By name, functions that each give a new ``Filter`` on the current database."""
    tenants = [("tenant", facet.value) for facet in monitor.get_tag_facet("tenant")]
    largest, singles = tenants[0], iter(tenants[43:])
    pairs = list(itertools.combinations(tenants[10:70], 2))
    random.Random(0).shuffle(pairs)
    # Leaving out another tenant would not change the largest one's jobs.
    of_largest = monitor.get_tag_facet("order", Filter(tag=largest).query)
    orders = (("order", facet.value) for facet in of_largest)
    return {
        "nearly every job": lambda: Filter(without=pairs.pop()),
        "has key `order`": lambda: Filter(tag=("order", None), without=pairs.pop()),
        "a common label": lambda: Filter(tag=(None, "billing"), without=pairs.pop()),
        "all but the largest tenant": lambda: Filter(without=(largest, next(singles))),
        "the largest tenant": lambda: Filter(tag=largest, without=(next(orders),)),
        "dead letters": lambda: Filter(state="dead_lettered", without=pairs.pop()),
        "one tenant": lambda: Filter(tag=next(singles)),
    }
