from argparse import ArgumentParser
from dataclasses import asdict

from django.core.management.base import CommandError

from jobs.core.wording import quote_if_needed
from jobs.management.operator_command import OperatorCommand, Options, add_json_option
from jobs.management.terminal import table
from jobs.operations.personal import Kind
from jobs.operations.scanning import scan_tags

_KINDS = {Kind.EMAIL: "e-mail addresses", Kind.PHONE: "phone numbers", Kind.CARD: "card numbers"}
_NO_KEY = {"": "(labels)", None: "(the key itself)"}
_ADVICE = (
    "Tags are public. Fix the code that adds these, then erase them with backwave_redact_tags."
)


class Command(OperatorCommand):
    help = (
        "List the tag keys whose values look like e-mail addresses, phone numbers or card "
        "numbers. No value is printed."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_json_option(parser)
        parser.add_argument("--check", action="store_true", help="Exit with 1 on any finding.")

    def run_command(self, options: Options) -> None:
        found = scan_tags()
        rows = (
            [
                quote_if_needed(f.key) if f.key else _NO_KEY[f.key],
                _KINDS[f.kind],
                f.values,
                f.tags,
                f.example_job,
            ]
            for f in found
        )
        listed = table(["KEY", "LOOKS LIKE", "VALUES", "TAGS", "EXAMPLE JOB"], rows)
        text = f"{listed}\n\n{_ADVICE}" if found else "No tag looks like personal data."
        self.write_result(options, {"results": list(map(asdict, found))}, text)
        if found and options["check"]:
            raise CommandError("Some tags look like personal data.")
