"""The lines of a traceback that are in the application's own code."""

import linecache
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from types import FrameType
from typing import NamedTuple

from jobs.codec.application_code import is_application_frame
from jobs.codec.tracebacks import traceback_of

MAX_FRAMES = 30
MAX_FRAMES_PER_EXCEPTION = 12
MAX_EXCEPTIONS = 20
MAX_TEXT_LENGTH = 200


class Frame(NamedTuple):
    path: str
    line: int
    function: str
    source: str
    exception: str = ""
    """Empty for the exception that ended the attempt. Otherwise how its own led to that one."""


class Trace(NamedTuple):
    """A traceback or a stack as Python prints it, and the application's frames in it."""

    text: str = ""
    frames: tuple[Frame, ...] = ()


def exception_frames(error: BaseException, handler_module: str) -> tuple[Frame, ...]:
    """Innermost first. Those of its causes and of a group's members follow."""
    found: list[Frame] = []
    with suppress(Exception):
        for each, relation in islice(_related(error), MAX_EXCEPTIONS):
            outermost_first = list(traceback.walk_tb(traceback_of(each)))
            title = relation and f"{relation} {type(each).__name__}"[:MAX_TEXT_LENGTH]
            found += _own(reversed(outermost_first), handler_module, title)
    return tuple(dict.fromkeys(found))[:MAX_FRAMES]


def stack_trace(frame: FrameType, handler_module: str) -> Trace:
    """Where a running handler is. The frames below it only started the worker."""
    steps = list(takewhile(lambda step: not _is_worker(step[0]), traceback.walk_stack(frame)))
    text = "".join(traceback.StackSummary.extract(reversed(steps)).format())
    return Trace(text, tuple(_own(steps, handler_module, "")))


def _is_worker(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "jobs.worker.executor.attempt"


def _related(error: BaseException) -> Iterator[tuple[BaseException, str]]:
    read, pending, seen = BaseException.__getattribute__, [(error, "")], set()
    while pending:
        error, relation = pending.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        yield error, relation
        if (cause := read(error, "__cause__")) is not None:
            pending.append((cause, "Caused by"))
        elif read(error, "__context__") is not None and not read(error, "__suppress_context__"):
            pending.append((read(error, "__context__"), "While handling"))
        if issubclass(type(error), BaseExceptionGroup):
            members = read(error, "exceptions")[:MAX_EXCEPTIONS]
            pending += [(member, "Contains") for member in reversed(members)]


def _own(steps: Iterable[tuple[FrameType, int]], handler_module: str, title: str) -> list[Frame]:
    """A line that a recursion repeats is listed once."""
    found: dict[Frame, None] = {}
    for frame, number in steps:
        if len(found) < MAX_FRAMES_PER_EXCEPTION and is_application_frame(frame, handler_module):
            path, name = frame.f_code.co_filename, frame.f_code.co_name[:MAX_TEXT_LENGTH]
            source = linecache.getline(path, number or 0, frame.f_globals).strip()
            found[
                Frame(path[-MAX_TEXT_LENGTH:], number or 0, name, source[:MAX_TEXT_LENGTH], title)
            ] = None
    return list(found)
