"""The public interface in detail: attributes, parameters with their defaults, and URL names.

``interface`` records that a name exists. This records what a caller may assume about it. Types are
keyed by their bare names, since the modules that define result types are free to move.
"""

import enum
import inspect
import re
import typing
from dataclasses import fields, is_dataclass

import jobs
from jobs import conf, models, urls
from tests.handlers.client import report
from tests.releases.interface import commands, public_values, routes

REQUIRED = "required"


def describe():
    values = dict(public_values())
    classes = {cls.__name__: cls for cls in _reachable_classes(values.values())}
    functions = {name: value for name, value in values.items() if _is_function(value)}
    for name, cls in classes.items():
        functions |= {f"{name}.{key}": method for key, method in _methods(cls)}
    defaults = conf.Config()
    return {
        "parameters": {name: parameters(function) for name, function in sorted(functions.items())},
        "attributes": {name: _attributes(cls) for name, cls in sorted(classes.items())}
        | {name: _columns(getattr(models, name)) for name in ("Job", "Attempt", "Tag")},
        "values": {
            **{f"setting {f.name}": _text(getattr(defaults, f.name)) for f in fields(defaults)},
            **{f"url {urls.app_name}:{name}": route for route, name in routes() if name},
            **{f"permission {name}": name for name in _permissions()},
            **dict(_enum_values(classes)),
            **dict(_flags()),
        },
    }


def parameters(function):
    """``{name: [position or None, default]}``. Variadic parameters are named by their stars."""
    found = {}
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind)
        default = REQUIRED if each.default is each.empty else _text(each.default)
        position = None if stars or each.kind == each.KEYWORD_ONLY else place
        found[stars or each.name] = [position, "" if stars else default]
    return found


def _reachable_classes(values):
    """The public classes, and ours among the types that public functions and fields give out."""
    found, pending = set(), list(values)
    while pending:
        value = pending.pop()
        if typing.get_origin(value):
            pending += [typing.get_origin(value), *typing.get_args(value)]
        elif inspect.isclass(value):
            if value not in found and value.__module__.startswith("jobs."):
                found.add(value)
                members = fields(value) if is_dataclass(value) else ()
                pending += [field.type for field in members if not field.name.startswith("_")]
        elif _is_function(value) and value is not jobs.monitor.snapshot:
            pending.append(inspect.signature(value).return_annotation)
    return found


def _is_function(value):
    return callable(value) and not inspect.isclass(value)


def _methods(cls):
    """A job type is made by ``@job``, and a task by its framework, whose fields vary by version."""
    made_elsewhere = cls.__name__ in ("JobType", "Task") or issubclass(cls, enum.Enum)
    for key, member in vars(cls).items():
        public = not key.startswith("_") or (key == "__init__" and not made_elsewhere)
        if public and inspect.isroutine(member):
            yield key, getattr(cls, key)


def _attributes(cls):
    """With the instance's own, which the class does not show, and an exception's base classes."""
    instances = {jobs.JobContext: jobs.JobContext(1, 1), jobs.JobType: report}
    names = {*vars(cls), *getattr(instances.get(cls), "__dict__", ())}
    if is_dataclass(cls) and cls.__name__ != "Task":
        names |= {field.name for field in fields(cls)}
    if issubclass(cls, BaseException):
        names |= {f"<is a {base.__name__}>" for base in cls.__mro__[1:-1]}
    return sorted(name for name in names if not name.startswith("_"))


def _columns(model):
    return sorted(f.name for f in model._meta.get_fields() if not f.name.startswith("_"))


def _permissions():
    every = (getattr(models, name) for name in models.__all__)
    return [name for model in every for name, _ in model._meta.permissions]


def _enum_values(classes):
    for name, cls in sorted(classes.items()):
        if issubclass(cls, enum.Enum):
            yield from ((f"{name}.{member.name}", member.value) for member in cls)


def _flags():
    """Each option's default, and the arguments that a command cannot do without."""
    for name, actions in commands():
        needed = [a.dest for a in actions if a.required and a.nargs not in ("*", "?")]
        yield f"{name} requires", _text(needed)
        yield from ((f"{name} {action.dest}", _text(action.default)) for action in actions)


def _text(value):
    return re.sub(" at 0x[0-9a-f]+", "", repr(value))
