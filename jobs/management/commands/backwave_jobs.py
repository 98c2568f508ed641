import difflib
from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.core.management.base import CommandError
from tqdm import tqdm

from jobs import monitor, operations
from jobs.core.actions import Action
from jobs.core.fields import FACETS
from jobs.core.query import JobQuery
from jobs.core.tags import JobTagPredicate
from jobs.core.wording import printable, quote_if_needed
from jobs.endpoints.shapes import as_data
from jobs.filters.near_misses import TRIED_KEYS, near_misses, unmatched_exclusions
from jobs.filters.paging import list_page
from jobs.management import incident, job_output
from jobs.management.filter_options import as_option, describe_query, read_filters
from jobs.management.job_parsers import add_subcommands
from jobs.management.operator_command import OperatorCommand, Options, actor
from jobs.management.terminal import counted, table
from jobs.monitor.audit import get_bulk_entry
from jobs.monitor.selection.querysets import checked_facet_key
from jobs.monitor.timings.percentiles import TimingsPage, count_awaiting_timings, get_timings_page
from jobs.operations import preparing
from jobs.operations.actions import result_of
from jobs.operations.queues import TITLES, checked_name, pause_refusals, set_paused
from jobs.operations.targets import checked_spread, checked_target
from jobs.operations.values import ActionResult, BulkAction, BulkStatus, checked_reason

_VERBS = {
    Action.REQUEUE: ("requeue", "Requeued"),
    Action.CANCEL: ("cancel", "Cancelled"),
    Action.RUN_NOW: ("bring forward", "Brought forward"),
    Action.ERASE: ("erase", "Erased"),
}


def _groupings_like(key: str) -> list[str]:
    """The closest tag key or field, as it would be typed."""
    fields = {
        name: f"--field {field.name}"
        for field in FACETS.values()
        for name in (field.name, field.title or field.name)
    }
    keys = (facet.value for facet in monitor.suggest_keys("", limit=TRIED_KEYS))
    known = fields | {name.lower(): quote_if_needed(name) for name in keys}
    return [known[name] for name in difflib.get_close_matches(key.lower(), known, 1, 0.8)]


class Command(OperatorCommand):
    help = "Look at jobs, failures, queues and batches; requeue, cancel, run, erase and pause."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_subcommands(parser)

    def run_command(self, options: Options) -> None:
        subcommand = options["subcommand"]
        reads = {
            "list": self.list_jobs,
            "facet": self.facet,
            "timings": self.timings,
            "show": self.show,
        }
        if subcommand in reads:
            reads[subcommand](options)
        elif subcommand in incident.READS:
            self.write_result(options, *incident.READS[subcommand](options))
        elif subcommand.endswith("-batch"):
            self.change_batch(subcommand.removesuffix("-batch"), options)
        elif subcommand in ("pause", "resume"):
            self.pause_or_resume(subcommand, options)
        else:
            self.act(Action(subcommand.replace("-", "_")), options)

    def list_jobs(self, options: Options) -> None:
        filters = read_filters(options)
        jobs, before = list_page(filters, options["limit"])
        data = {"results": as_data(jobs), "next": before}
        self.write_result(options, data, job_output.jobs_text(jobs, filters.order))
        if before:
            self.write_hint(options, f"There are more. For the next page, add --before {before}.")
        elif not jobs:
            for _, other in near_misses(filters.query):
                self.write_hint(options, f"Did you mean {as_option(other)}?")
        for given, others in unmatched_exclusions(filters.query):
            meant = "".join(f" Did you mean {as_option(other)}?" for other in others)
            self.write_hint(options, f"{as_option(given)} excludes nothing: no job has it.{meant}")

    def facet(self, options: Options) -> None:
        query, limit = read_filters(options).query, options["limit"]
        if options["field"]:
            facets = monitor.get_field_facet(options["field"], query)
        else:
            facets = monitor.get_tag_facet(options["key"] or "", query, limit=limit and limit + 1)
        shown = facets[:limit]
        text = table(
            ["JOBS", "VALUE"], ([facet.count, quote_if_needed(facet.value)] for facet in shown)
        )
        self.write_result(options, {"results": as_data(shown)}, text if shown else "No values.")
        if len(shown) < len(facets):
            self.write_hint(options, "There are more values. Leave out --limit to see them all.")
        self.explain_unknown_key(options)

    def timings(self, options: Options) -> None:
        query, page = read_filters(options).query, TimingsPage([], 0)
        group = (options["field"], "") if options["field"] else None
        if options["key"] is not None or options["labels"]:
            group = "tag", checked_facet_key(options["key"] or "")
        with monitor.snapshot():
            total = monitor.get_timings(query)
            if group:
                page = get_timings_page(group, query, order=options["sort"], limit=options["limit"])
        data = as_data({"total": total, "results": page.rows})
        self.write_result(options, data, job_output.timings_text(total, page.rows))
        if len(page.rows) < page.total:
            self.write_hint(options, f"These are {len(page.rows)} of {page.total:,} values.")
        if count_awaiting_timings(1):
            self.write_hint(options, "Some older jobs are left out until a worker has timed them.")
        self.explain_unknown_key(options)

    def explain_unknown_key(self, options: Options) -> None:
        if not (key := options["key"]):
            return
        if monitor.list_jobs(JobQuery(tag_predicates=[JobTagPredicate.has_key(key)]), limit=1):
            return
        meant = "".join(f" Did you mean {each}?" for each in _groupings_like(key))
        self.write_hint(options, f"No job has the tag key {quote_if_needed(key)}.{meant}")

    def show(self, options: Options) -> None:
        if not (job := monitor.get_job(options["id"])):
            raise CommandError(f"There is no job {options['id']}.")
        history, log = monitor.list_attempts(job.id), monitor.list_audit(job_id=job.id)
        shown, text = incident.errors(job.id, options) if options["errors"] else ({}, "")
        data = as_data(job) | {"history": as_data(history)} | shown
        self.write_result(options, data, job_output.job_text(job, history, log, text))

    def change_batch(self, verb: str, options: Options) -> None:
        if not (batch := monitor.get_batch(options["id"])):
            raise CommandError(f"There is no batch {options['id']}.")
        subject, done = f"the batch {quote_if_needed(batch.name)}", dict[str, Any]()
        text = f"Would {verb} {subject}, which is {batch.state}."
        if not options["dry_run"]:
            self.confirm(options, f"{verb.capitalize()} {subject}?")
            given = {"actor": actor(options), "reason": options["reason"]}
            if verb == "cancel":
                done["moved"] = operations.cancel_batch(batch.id, **given).moved
                text = f"Cancelled {subject}, with {counted(done['moved'], 'unfinished member')}."
            else:
                done["job_id"] = operations.continue_batch(batch.id, **given)
                text = f"Enqueued the on_success of {subject} as job {done['job_id']}."
        self.write_result(options, done | {"dry_run": options["dry_run"]}, text)

    def act(self, action: Action, options: Options) -> None:
        target = self.target(options)
        name, reason = actor(options), checked_reason(options["reason"])
        spread = checked_spread(action, options.get("spread") or timedelta(0))
        verb, done = _VERBS[action]
        scope = f"({describe_query(target)})" if isinstance(target, JobQuery) else "(chosen by id)"
        if options["dry_run"]:
            result = preparing.preview(action, checked_target(target, None, everything=True))
            return self.report(options, f"Would {verb}", scope, result)
        bulk = operations.prepare_action(action, target, actor=name, everything=True)
        try:
            if bulk.total:
                question = f"{verb.capitalize()} {counted(bulk.total, 'job')} {scope}?"
                self.confirm(options, question, bulk.total if action is Action.ERASE else None)
                bulk = operations.confirm_action(bulk.id, actor=name, reason=reason, spread=spread)
        finally:
            while bulk.status is BulkStatus.PREPARED and preparing.discard(bulk.id):
                pass
        bulk = self.finish(bulk)
        asked = 0 if action is Action.ERASE else bulk.asked_to_stop
        self.report(options, done, scope, result_of(bulk), asked)
        if bulk.moved and action is not Action.ERASE and (entry := get_bulk_entry(bulk.id)):
            self.write_hint(options, f"To list these jobs: list --action-id {entry.id}")

    def target(self, options: Options) -> JobQuery | list[int]:
        query = read_filters(options).query
        ids: list[int] = options["ids"]
        if ids and (options["everything"] or not query.is_empty):
            raise CommandError("Give ids, or filters or --everything, but not both.")
        if not ids and query.is_empty and not options["everything"]:
            raise CommandError("Give ids or filters. To act on every job, pass --everything.")
        return ids or query

    def finish(self, bulk: BulkAction) -> BulkAction:
        try:
            with tqdm(total=bulk.total, unit=" jobs", disable=None, delay=1, leave=False) as bar:
                while bulk.status is BulkStatus.RUNNING:
                    bulk = operations.advance_action(bulk.id, 0.25)
                    bar.update(bulk.moved + bulk.skipped - bar.n)
        except KeyboardInterrupt:
            message = "Interrupted. The action stays confirmed, and any worker will finish it."
            raise CommandError(message, returncode=130) from None
        return bulk

    def report(
        self, options: Options, verb: str, scope: str, result: ActionResult, asked: int = 0
    ) -> None:
        lines = [f"{verb} {counted(result.moved - asked, 'job')} {scope}."]
        if asked:
            lines.append(f"Asked {asked:,} to stop.")
        lines += [f"Skipped {n:,}: {printable(why)}" for why, n in result.problems.items()]
        self.write_result(
            options, as_data(result) | {"dry_run": options["dry_run"]}, "\n".join(lines)
        )

    def pause_or_resume(self, verb: str, options: Options) -> None:
        field = next(each for each in TITLES if options[each] is not None)
        name, pausing = checked_name(field, options[field]), verb == "pause"
        who, reason = actor(options), checked_reason(options["reason"])
        subject = f"{TITLES[field]} {quote_if_needed(name)}"
        if pausing and (problem := pause_refusals([name], field).get(name)):
            raise CommandError(problem)
        if field == "queue":
            known = [queue.name for queue in monitor.list_queues()]
            if name not in known:
                others = ", ".join(map(quote_if_needed, known)) or "none"
                self.write_hint(options, f"No job or worker uses the {subject}. In use: {others}.")
        elif not monitor.list_jobs(JobQuery(**dict[str, Any]({field: name})), limit=1):
            self.write_hint(options, f"No stored job has the {subject}.")
        changes = pausing != any((p.field, p.value) == (field, name) for p in monitor.list_pauses())
        if changes and not options["dry_run"]:
            self.confirm(options, f"{verb.capitalize()} the {subject}?")
            changes = set_paused(field, name, paused=pausing, actor=who, reason=reason)
        did = f"Would {verb}" if options["dry_run"] else f"{verb.capitalize()}d"
        stays = f"The {subject} is {'already' if pausing else 'not'} paused."
        data = {field: name, "changed": changes, "dry_run": options["dry_run"]}
        self.write_result(options, data, f"{did} the {subject}." if changes else stays)

    def write_hint(self, options: Options, text: str) -> None:
        if not options["json"]:
            self.stderr.write(text, style_func=str)
