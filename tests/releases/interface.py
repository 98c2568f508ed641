"""The names that the code offers: exports, settings, routes, commands and their options."""

import argparse
from dataclasses import fields
from importlib import import_module

from django.core.management import BaseCommand, get_commands, load_command_class
from django.urls import URLResolver

from jobs import conf, urls

MODULES = ["jobs", "jobs.monitor.public", "jobs.operations.public"]
MODULES += ["jobs.integrations.celery", "jobs.integrations.tasks.public"]
FUNCTIONS = {"jobs.testing": ["drain", "adrain", "capture", "CapturedJob"]}


def describe():
    return {
        "settings": [field.name.upper() for field in fields(conf.Config)],
        "routes": [route for route, _ in routes()],
        **{name: [] for name, _ in public_values()},
        **{
            name: [flag for a in actions for flag in a.option_strings]
            for name, actions in commands()
        },
    }


def public_values():
    names = {module: import_module(module).__all__ for module in MODULES} | FUNCTIONS
    for module, public in names.items():
        for name in public:
            yield f"{module.removesuffix('.public')}.{name}", getattr(import_module(module), name)


def routes(patterns=urls.urlpatterns, prefix=""):
    """Each route, with its URL name if it has one."""
    for entry in patterns:
        if isinstance(entry, URLResolver):
            yield from routes(entry.url_patterns, f"{prefix}{entry.pattern}")
        else:
            yield f"{prefix}{entry.pattern}", entry.name


def commands():
    """Each command and subcommand, with its arguments other than Django's own."""
    for name, app in sorted(get_commands().items()):
        if app.startswith(("jobs", "backwave_dash")):
            yield from _with_subcommands(
                name, load_command_class(app, name).create_parser("", name)
            )


def _with_subcommands(name, parser):
    djangos = {action.dest for action in BaseCommand().create_parser("", name)._actions}
    yield name, [action for action in parser._actions if action.dest not in djangos]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, subparser in action.choices.items():
                yield from _with_subcommands(f"{name} {word}", subparser)
