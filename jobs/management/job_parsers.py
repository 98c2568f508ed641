"""The subcommands and options of ``backwave_jobs``."""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from datetime import timedelta
from typing import Any, NoReturn

from django.core.management.base import CommandParser

from jobs.core.durations import parse_duration
from jobs.core.fields import FACETS
from jobs.core.wording import printable
from jobs.filters.cursors import job_id
from jobs.management.filter_options import add_filter_options
from jobs.management.operator_command import (
    add_actor_option,
    add_change_options,
    add_json_option,
    join_minus_values,
)
from jobs.monitor.listing import MAX_LIMIT
from jobs.monitor.searches import PARTS
from jobs.monitor.timings.percentiles import ORDERS

_ACTIONS = {
    "requeue": "Give dead letters and cancelled jobs a fresh budget; succeeded ones only by id.",
    "cancel": "Cancel scheduled jobs, dismiss dead letters, and ask running jobs to stop.",
    "run-now": "Make scheduled jobs due.",
    "erase": "Delete jobs in any state, with all that is stored of them. It cannot be undone.",
}
_QUEUE_ACTIONS = {
    "pause": "Stop workers from starting the jobs of a queue, a job type or a fair key.",
    "resume": "Let workers start such jobs again.",
}

_OPTION = re.compile(r"-\S+").fullmatch


class Subparser(CommandParser):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)
        add_json_option(self)
        # People put Django's own options last, where the main parser no longer sees them.
        self.add_argument("-v", "--verbosity", type=int, default=SUPPRESS, help=SUPPRESS)
        for name in ("--settings", "--pythonpath"):
            self.add_argument(name, default=SUPPRESS, help=SUPPRESS)
        for name in ("--traceback", "--no-color", "--force-color", "--skip-checks"):
            self.add_argument(name, action="store_true", default=SUPPRESS, help=SUPPRESS)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """``call_command`` comes here without passing ``run_from_argv``."""
        words = join_minus_values(args)
        for at, word in enumerate(words):
            # Python 3.14 would take the next option for the missing word, even --dry-run.
            if word in ("--tag", "--not-tag") and any(map(_OPTION, words[at + 1 : at + 3])):
                self.error(f"argument {word}: expected 2 arguments")
        return super().parse_known_args(words, namespace)

    def error(self, message: str) -> NoReturn:
        if message.startswith(("argument --tag:", "argument --not-tag:")):
            message += ". A key and its value are two words, as in: --tag tenant 42"
        super().error(printable(message))


def add_subcommands(parser: ArgumentParser) -> None:
    group = parser.add_subparsers(dest="subcommand", required=True, parser_class=Subparser)

    def add(name: str, summary: str) -> ArgumentParser:
        return group.add_parser(name, help=summary, description=summary)

    sub = add("list", "List jobs, newest first.")
    sub.add_argument("--limit", type=_limit, default=50, help="How many to show (default 50).")
    sub.add_argument("--before", metavar="ID", help="Start below this id.")
    order = sub.add_mutually_exclusive_group()
    for name, text in {
        "slowest": "By run time instead.",
        "longest_wait": "By wait instead.",
    }.items():
        option = f"--{name.replace('_', '-')}"
        order.add_argument(option, dest="first", action="store_const", const=name, help=text)
    add_filter_options(sub)

    sub = add("facet", "Count jobs per value of a tag key, per label, or per field.")
    what = sub.add_mutually_exclusive_group(required=True)
    what.add_argument("key", nargs="?", help="A tag key.")
    what.add_argument("--labels", action="store_true", help="Count per label.")
    what.add_argument("--field", choices=FACETS, help="Count per value of a job's own field.")
    sub.add_argument("--limit", type=_limit, help="Show only the most common values.")
    add_filter_options(sub)

    sub = add("timings", "Show percentiles and worker time: in all, or per value.")
    what = sub.add_mutually_exclusive_group()
    what.add_argument("key", nargs="?", help="A tag key.")
    what.add_argument("--labels", action="store_true", help="Per label.")
    what.add_argument("--field", choices=FACETS, help="Per value of a job's own field.")
    sub.add_argument("--sort", choices=ORDERS, default=ORDERS[0], help="Highest first.")
    sub.add_argument("--limit", type=_limit, default=20, help="How many values (default 20).")
    add_filter_options(sub)

    sub = add("show", "Show one job with its attempts.")
    sub.add_argument("id", type=_id)
    sub.add_argument("--errors", action="store_true", help="Print error text and logs. Audited.")
    add_actor_option(sub)

    for name, summary in {
        "failures": "Group the dead letters by failure, largest first, each with its suspect.",
        "batches": "List the batches with a member that matches, newest first.",
    }.items():
        sub = add(name, summary)
        sub.add_argument("--limit", type=_limit, default=20, help="How many to show (default 20).")
        add_filter_options(sub)

    add("queues", "Show each queue's backlog and workers, and all that is paused.")

    sub = add("search", "Scan the matching jobs' sensitive data for a text. Audited.")
    sub.add_argument("text")
    sub.add_argument("--within", action="append", choices=PARTS, help="The default is all four.")
    add_actor_option(sub)
    add_filter_options(sub)

    for name, summary in {
        "cancel-batch": "Cancel a batch's unfinished members, and withhold its on_success.",
        "continue-batch": "Enqueue the on_success of a failed or cancelled batch.",
    }.items():
        sub = add(name, summary)
        sub.add_argument("id", type=_id)
        add_change_options(sub)

    for name, summary in _ACTIONS.items():
        sub = add(name, summary)
        sub.add_argument("ids", nargs="*", type=_id, metavar="ID", help="Ids, in place of filters.")
        sub.add_argument("--everything", action="store_true", help="Allow an empty filter.")
        if name == "requeue":
            sub.add_argument(
                "--spread", type=_duration, help="Spread the jobs over 90s, 10m or 2h."
            )
        add_change_options(sub)
        add_filter_options(sub)

    for name, summary in _QUEUE_ACTIONS.items():
        sub = add(name, summary)
        what = sub.add_mutually_exclusive_group(required=True)
        what.add_argument("queue", nargs="?", metavar="QUEUE")
        what.add_argument("--wire-name", "--type", metavar="NAME", help="A job type instead.")
        what.add_argument("--fair-key", metavar="KEY", help="A fair key instead.")
        add_change_options(sub)


def _id(text: str) -> int:
    try:
        return job_id(text.strip().removeprefix("#").removesuffix(","))
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _limit(text: str) -> int:
    if not re.fullmatch("[0-9]{1,4}", text) or not 1 <= int(text) <= MAX_LIMIT:
        raise ArgumentTypeError(f"It must be a whole number from 1 to {MAX_LIMIT}.")
    return int(text)


def _duration(text: str) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
