"""The limits that a worker knows: those in its code, and those that its executors have met.

A handler can import a job type that the dispatcher never did. An executor starts no limited job
that was not admitted, and says so instead.
"""

from collections.abc import Mapping

from jobs.client import registry
from jobs.client.keys import KeyRule, rule_of
from jobs.core.limit import Limit

learned: dict[str, KeyRule] = {}


def by_type() -> dict[str, KeyRule]:
    declared = {name: rule_of(registry.declared(name)) for name in registry.limited_wire_names()}
    return learned | {name: rule for name, rule in declared.items() if rule}


def by_name(rules: Mapping[str, KeyRule]) -> dict[str, Limit]:
    return {str(rule.limit.name): rule.limit for rule in rules.values()}
