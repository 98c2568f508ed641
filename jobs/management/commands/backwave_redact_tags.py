from argparse import Action, ArgumentError, ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandError

from jobs import JobTagPredicate, monitor
from jobs.core.wording import printable, quote_if_needed
from jobs.management.operator_command import (
    OperatorCommand,
    Options,
    actor,
    add_change_options,
    add_json_option,
)
from jobs.management.terminal import counted
from jobs.operations.redaction import Redaction, TagsToErase, preview_redaction, redact_tags

LEFT = (
    "The jobs keep their payloads, output, errors and logs, and the tag no longer finds them. "
    "To delete those too, use backwave_jobs erase before you redact."
)


class _StoreOnce(Action):
    """Reject a repeated option. argparse would keep the last, and leave the others unerased."""

    def __call__(
        self, parser: ArgumentParser, options: Namespace, value: Any, name: str | None = None
    ) -> None:
        if getattr(options, self.dest) is not None:
            raise ArgumentError(self, "Give it once, and run the command again for the next.")
        setattr(options, self.dest, value)


class Command(OperatorCommand):
    help = "Erase tags from jobs, the facet index, alerts and the audit log. This cannot be undone."

    def add_arguments(self, parser: ArgumentParser) -> None:
        where = parser.add_mutually_exclusive_group(required=True)
        where.add_argument("--key", action=_StoreOnce, help="Erase tags with this key.")
        where.add_argument("--labels", action="store_true", help="Erase labels.")
        which = parser.add_mutually_exclusive_group()
        which.add_argument("--value", action=_StoreOnce, help="Only this exact value.")
        which.add_argument(
            "--personal",
            action="store_true",
            help="Only values that look like e-mail addresses, phone numbers or card numbers.",
        )
        add_change_options(parser)
        add_json_option(parser)

    def run_command(self, options: Options) -> None:
        key = options["key"] or None
        target = (
            TagsToErase.personal(key) if options["personal"] else TagsToErase(key, options["value"])
        )
        # An unset shell variable must not erase every label.
        if target == TagsToErase(None):
            raise CommandError("To erase labels, say which: pass --value or --personal.")
        name = actor(options)
        if options["dry_run"]:
            verb, result = "Would erase", preview_redaction(target)
        else:
            if not options["yes"]:
                scope = _summary(target, preview_redaction(target))
                self.confirm(options, f"Erase {scope}? This cannot be undone. {LEFT}")
            verb, result = "Erased", redact_tags(target, actor=name, reason=options["reason"])
        data = asdict(result) | {"dry_run": options["dry_run"]}
        found = result.tags or result.audit_entries or result.views_and_alerts
        text = f"{verb} {_summary(target, result)}." if found else _no_match_message(target, key)
        self.write_result(options, data, f"{text}\n{LEFT}" if result.tags else text)


def _no_match_message(target: TagsToErase, key: str | None) -> str:
    """A mistyped key must not read as a success."""
    others = monitor.find_case_variants(JobTagPredicate.has_key(key)) if key else []
    advice = "".join(f" Did you mean --key {quote_if_needed(other.key or '')}?" for other in others)
    return f"Nothing matches {printable(str(target))}, so nothing is erased.{advice}"


def _summary(target: TagsToErase, result: Redaction) -> str:
    entries = counted(result.audit_entries, "audit entry", "audit entries")
    if result.views_and_alerts:
        entries += f" and in {result.views_and_alerts:,} of the views, alerts and their messages"
    return f"{printable(str(target))}: {counted(result.tags, 'tag')}, and text in {entries}"
