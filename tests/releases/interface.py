"""What a program can depend on, as ``{name: [its parts]}``. A release may only add to it."""

import argparse
import inspect
from dataclasses import fields, is_dataclass
from importlib import import_module

from django.core.management import BaseCommand, get_commands, load_command_class
from django.urls import URLResolver

from jobs import conf, urls

MODULES = ["jobs", "jobs.monitor.public", "jobs.operations.public"]
MODULES += ["jobs.integrations.celery", "jobs.integrations.tasks.public"]
FUNCTIONS = {"jobs.testing": ["drain", "adrain", "capture", "CapturedJob"]}


def describe():
    found = {
        "settings": [field.name.upper() for field in fields(conf.Config)],
        "routes": list(_routes(urls.urlpatterns)),
    }
    for name, value in public_values():
        found |= _parts(name, value)
    for name, app in sorted(get_commands().items()):
        if app.startswith(("jobs", "backwave_dash")):
            found |= _options(name, load_command_class(app, name).create_parser("", name))
    return found


def public_values():
    names = {module: import_module(module).__all__ for module in MODULES} | FUNCTIONS
    for module, public in names.items():
        for name in public:
            yield f"{module.removesuffix('.public')}.{name}", getattr(import_module(module), name)


def _parts(name, value):
    if not inspect.isclass(value):
        return {name: _parameters(value) if callable(value) else []}
    members = {key: member for key, member in vars(value).items() if not key.startswith("_")}
    columns = [field.name for field in fields(value)] if is_dataclass(value) else []
    methods = [key for key, member in members.items() if inspect.isroutine(member)]
    return {name: sorted(key for key in {*members, *columns} if not key.startswith("_"))} | {
        f"{name}.{key}": _parameters(getattr(value, key)) for key in methods
    }


def _parameters(function):
    """A positional parameter is named with its place, since callers depend on both."""
    return [
        each.name if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f"{place}:{each.name}"
        for place, each in enumerate(inspect.signature(function).parameters.values())
    ]


def _routes(patterns, prefix=""):
    for entry in patterns:
        if isinstance(entry, URLResolver):
            yield from _routes(entry.url_patterns, f"{prefix}{entry.pattern}")
        else:
            yield f"{prefix}{entry.pattern}"


def _options(name, parser):
    djangos = BaseCommand().create_parser("", name)._option_string_actions
    found = {name: [flag for flag in parser._option_string_actions if flag not in djangos]}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, subparser in action.choices.items():
                found |= _options(f"{name} {word}", subparser)
    return found
