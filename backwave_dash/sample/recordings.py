"""Payloads, output, runtime tags and tracebacks, recorded from the real handlers.

Running a handler for every seeded job would be slow, so each runs a few dozen times and the
workload repeats what it saw.
"""

import inspect
import random
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from asgiref.sync import async_to_sync

from backwave_dash.sample import mix
from backwave_dash.sample.services import WAREHOUSE, Fault, dry_run
from jobs import JobContext
from jobs.client.current import running
from jobs.codec.crypto import unseal
from jobs.codec.encoding import encode_exception, encode_output, encode_payload, error_type_of
from jobs.codec.fingerprints import fingerprint_of, origin_of
from jobs.conf import config
from jobs.store.failures import Cause

RUNS_PER_BAND = 8

Pairs = tuple[tuple[str | None, str], ...]


@dataclass(frozen=True, slots=True)
class RecordedRun:
    """One successful run. The payload is plain text, with ``%s`` for the tenant and any order."""

    payload: str
    output: str | None
    runtime_tags: Pairs


@dataclass(frozen=True, slots=True)
class Failure:
    error_type: str
    error: str
    is_permanent: bool
    cause: Cause
    fingerprint: str


class Recording:
    """Everything that the workload needs to know about one job type."""

    def __init__(self, kind: mix.WorkloadType) -> None:
        self.kind = kind
        self.job_type = kind.job_type
        self.labels: Pairs = tuple((tag.key, tag.value) for tag in kind.job_type.tags)
        self.has_order = "order" in kind.parameters
        self.has_amount = "cents" in kind.parameters
        self._rng = random.Random(kind.job_type.wire_name)
        with dry_run() as run:
            self.runs = {
                band: [self._record_run(band) for _ in range(RUNS_PER_BAND)] for band in mix.CENTS
            }
        self.services = run.called[: len(run.called) // RUNS_PER_BAND // len(mix.CENTS)] or [
            WAREHOUSE
        ]
        self.seconds = sum(service.seconds for service in self.services)
        chances = {
            self.failure(fault, good_calls): fault.chance
            for good_calls, service in enumerate(self.services)
            for fault in service.faults
        }
        self.any_failure = mix.WeightedChoice(chances)
        self.transient_failure = mix.WeightedChoice(
            {failure: chance for failure, chance in chances.items() if not failure.is_permanent}
        )

    def failure(self, fault: Fault, good_calls: int = 0) -> Failure:
        try:
            with dry_run(fault, good_calls):
                self._run(JobContext(0, 1), self._arguments("low"))
                # Reached by a handler that calls no service, and so cannot fail by itself.
                WAREHOUSE.call("SELECT FROM invoice_totals")
        except fault.exception as error:
            _trim_traceback(error)
            origin = origin_of(error, self.job_type.handler.module)
            cause = Cause(self.job_type.wire_name, error_type_of(error), origin)
            stored = encode_exception(error, self.job_type.handler.module)
            return Failure(
                cause.error_type, stored, fault.is_permanent, cause, fingerprint_of(*cause)
            )
        raise AssertionError("A dry run with a fault always raises it.")

    def _record_run(self, band: str) -> RecordedRun:
        context, given = JobContext(0, 1), self._arguments(band)
        output = encode_output(self._run(context, given))
        tags = tuple((tag.key, tag.value) for tag in context.runtime_tags)
        return RecordedRun(unseal(encode_payload((), given)), output, tags)

    def _arguments(self, band: str) -> dict[str, Any]:
        return mix.arguments(self.kind, self._rng, "%s", "%s", band)

    def _run(self, context: JobContext, given: dict[str, Any]) -> object:
        function = self.job_type.handler.function
        if inspect.iscoroutinefunction(function):
            function = async_to_sync(function)
        with running(context):
            return function(*[context] * self.job_type.handler.takes_context, **given)


def recordings() -> dict[mix.WorkloadType, Recording]:
    return _recordings_for_keys(config().encryption_keys)


@lru_cache(maxsize=1)
def _recordings_for_keys(keys: tuple[str, ...]) -> dict[mix.WorkloadType, Recording]:
    """Output and errors are recorded encrypted, so the cache is valid only for these keys."""
    return {kind: Recording(kind) for kind in mix.WORKLOAD_TYPES}


def _trim_traceback(error: Exception) -> None:
    """Drop the frames of the recording itself."""
    ours = ("backwave_dash.sample.jobs", "backwave_dash.sample.services")
    while (trace := error.__traceback__) and trace.tb_frame.f_globals["__name__"] not in ours:
        error.__traceback__ = trace.tb_next
