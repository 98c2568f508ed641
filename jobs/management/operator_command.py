"""The base class of operators' commands: shared options, confirmation and error handling."""

import getpass
import io
import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError

from jobs.codec.encoding import error_type_of
from jobs.core.wording import is_count, printable
from jobs.errors import InvalidTag
from jobs.filters.filterset import NOT, TAG_PREFIX
from jobs.management.store_command import require_tables
from jobs.management.terminal import as_json
from jobs.operations.values import ActionRefused, actor_name

Options = dict[str, Any]

_MINUS = re.compile(r"-[0-9]")


class OperatorCommand(BaseCommand):
    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        return super().create_parser(prog_name, subcommand, allow_abbrev=False, **kwargs)

    def run_from_argv(self, argv: list[str]) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            super().run_from_argv(join_minus_values(argv))
            sys.stdout.flush()
        except BrokenPipeError:
            # As after `| head`. Python flushes once more on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def handle(self, *args: str, **options: Any) -> None:
        require_tables()
        try:
            self.run_command(options)
        except (ActionRefused, InvalidTag) as error:
            raise CommandError(printable(str(error))) from error
        except DatabaseError as error:
            # A database's message can quote the row that it refused. --traceback shows it.
            raise CommandError(f"The database raised {error_type_of(error)}.") from error
        except KeyboardInterrupt:
            raise CommandError("Interrupted.", returncode=130) from None

    def run_command(self, options: Options) -> None:
        raise NotImplementedError

    def write_result(self, options: Options, data: object, text: str) -> None:
        self.stdout.write(as_json(data) if options["json"] else text)

    def confirm(self, options: Options, question: str, count: int | None = None) -> None:
        """Go on only after a yes, or that ``count``. It asks on stderr, which keeps JSON clean."""
        if options["yes"]:
            return
        prompt = "[y/N]" if count is None else "This cannot be undone. Type their number:"
        self.stderr.write(f"{question} {prompt} ", style_func=str, ending="")
        self.stderr.flush()
        try:
            reply = input()
        except (EOFError, OSError):
            self.stderr.write("")
            raise CommandError(
                "Nothing changed: nobody answered. Pass --yes to go ahead."
            ) from None
        if not (reply.strip().lower() in ("y", "yes") if count is None else is_count(reply, count)):
            raise CommandError("Nothing changed.")


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print JSON.")


def add_change_options(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="Only say what would change.")
    parser.add_argument(
        "-y", "--yes", "--noinput", "--no-input", action="store_true", help="Do not ask first."
    )
    add_audit_options(parser)


def add_audit_options(parser: ArgumentParser) -> None:
    parser.add_argument("--reason", default="", help="Why, for the audit log.")
    add_actor_option(parser)


def add_actor_option(parser: ArgumentParser) -> None:
    parser.add_argument("--actor", help="Who, for the audit log. The default is cli:<login name>.")


def join_minus_values(words: Iterable[str]) -> list[str]:
    """Write ``--since -1h`` as ``--since=-1h``. argparse would take ``-1h`` for an option.

    A tag's two words cannot be joined like that, so they become a ``--filter``.
    """
    joined: list[str] = []
    for word in words:
        joined.append(word)
        match joined[-3:]:
            case ["--tag" | "--not-tag" as option, key, value] if _needs_quoting(key, value):
                name = (NOT if option == "--not-tag" else "") + TAG_PREFIX + key
                joined[-3:] = ["--filter=" + urlencode({name: value}, errors="surrogateescape")]
            case [*_, "--tag" | "--not-tag", _]:
                pass
            case [*_, option, value] if re.fullmatch(r"--[\w-]+", option) and _MINUS.match(value):
                joined[-2:] = [f"{option}={value}"]
    return joined


def _needs_quoting(*words: str) -> bool:
    dashed = [word for word in words if word.startswith("-")]
    return bool(dashed) and all(map(_MINUS.match, dashed))


def actor(options: Options) -> str:
    try:
        name = options["actor"] or f"cli:{os.environ.get('SUDO_USER') or getpass.getuser()}"
    except (KeyError, OSError):
        # A container often runs under a user id that has no name.
        name = "cli"
    try:
        return actor_name(name)
    except ValueError as error:
        raise CommandError(f"--{error}") from None
