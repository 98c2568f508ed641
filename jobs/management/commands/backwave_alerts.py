from argparse import ArgumentParser

from django.core.management.base import CommandError

from jobs import monitor, operations
from jobs.alerts.actions import save_rule
from jobs.alerts.reads import AlertSnapshot
from jobs.alerts.rule import InvalidRule, Rule, alert_data, checked_rule, parse_rule
from jobs.core.durations import parse_duration
from jobs.core.states import AlertMeasure
from jobs.core.wording import printable
from jobs.management.job_parsers import Subparser
from jobs.management.operator_command import OperatorCommand, Options, actor, add_audit_options
from jobs.management.terminal import table

_RULE_OPTIONS = {
    "filter": "A query string: 'label=billing'.",
    "measure": f"One of {', '.join(AlertMeasure)}.",
    "above": "A count, a rate such as 0.05, or a time such as 30s.",
    "window": "How far to look back (default 10m).",
    "per": "A tag key, each of whose values fires on its own.",
    "min_jobs": "How many jobs a rate or a percentile needs (default 20).",
}
_DONE = {"save": "Saved.", "delete": "Deleted.", "silence": "Changed the silence."}


class Command(OperatorCommand):
    help = "List, save, silence and delete alerts."

    def add_arguments(self, parser: ArgumentParser) -> None:
        group = parser.add_subparsers(dest="subcommand", required=True, parser_class=Subparser)
        group.add_parser("list", help="List the alerts, and what fires.")
        save = group.add_parser("save", help="Save an alert, in place of any of that name.")
        silence = group.add_parser("silence", help="Hold an alert's messages back for a while.")
        delete = group.add_parser("delete", help="Delete an alert.")
        for each in (save, silence, delete):
            each.add_argument("name")
            add_audit_options(each)
        for name, text in _RULE_OPTIONS.items():
            save.add_argument(f"--{name.replace('_', '-')}", default="", help=text)
        save.add_argument(
            "--channel", help="A name in ALERT_CHANNELS. Without one, nothing is sent."
        )
        silence.add_argument("length", help="Such as 2h. 0 ends a silence.")

    def run_command(self, options: Options) -> None:
        if (subcommand := options["subcommand"]) == "list":
            alerts = monitor.list_alerts()
            header = ["NAME", "STATE", "FIRES AT", "PER", "CHANNEL", "CHECKED", "FILTER"]
            text = table(header, map(_row, alerts)) if alerts else "No alerts."
            self.write_result(options, {"results": list(map(alert_data, alerts))}, text)
            return
        name, audit = options["name"], {"actor": actor(options), "reason": options["reason"]}
        if subcommand == "save":
            changed = save_rule(name, _rule(options), options["channel"], **audit)
        elif subcommand == "silence":
            try:
                until = monitor.now() + parse_duration(options["length"])
            except (ValueError, OverflowError) as error:
                raise CommandError(printable(str(error))) from None
            changed = operations.silence_alert(name, until, **audit)
        else:
            changed = operations.delete_alert(name, **audit)
        unchanged = "No alert has that name." if subcommand == "delete" else "Nothing changed."
        self.write_result(
            options, {"changed": changed}, _DONE[subcommand] if changed else unchanged
        )


def _rule(options: Options) -> Rule:
    try:
        return checked_rule(**parse_rule({name: str(options[name]) for name in _RULE_OPTIONS}))
    except InvalidRule as error:
        raise CommandError(
            printable(f"--{error.name.replace('_', '-')}: {error.message}")
        ) from None


def _row(alert: AlertSnapshot) -> list[object]:
    state = f"firing ({len(alert.states):,})" if alert.states else "clear"
    if alert.problem or not alert.checked_at:
        state = alert.problem or "not checked yet"
    state += ", silenced" if alert.silenced_until else ""
    description = Rule.of(alert).description
    return [
        alert.name,
        state,
        description,
        alert.per,
        alert.channel,
        alert.checked_at,
        alert.filter,
    ]
