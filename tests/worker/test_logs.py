"""Each attempt's copy of the ``logging`` records that its handler emitted."""

import logging
import re
import sys
import traceback
from copy import copy
from io import StringIO

import pytest
from cryptography.fernet import Fernet
from django.core.management import call_command
from hypothesis import given
from hypothesis import strategies as st

from jobs import monitor
from jobs.codec.logs import MAX_LOG_BYTES, LogBuffer
from jobs.conf import config
from jobs.testing import drain
from tests.handlers import evidence
from tests.handlers.evidence import logger, talk
from tests.support.waiting import wait_for
from tests.worker.history import reaches

pytestmark = pytest.mark.django_db


def logs(id):
    """The lines of each attempt's log, without their times."""
    return {
        log.attempt: [re.sub(r"^[\d:.]{12}Z ", "", line) for line in log.text.splitlines()]
        for log in monitor.get_sensitive_data(id).logs
    }


def log_of(*steps):
    evidence.STEPS[:] = steps
    id = evidence.call.enqueue()
    drain()
    assert monitor.get_job(id).error_type == "KeyError"
    return logs(id).get(1)


def info(*texts):
    return [f"INFO shop.evidence: {text}" for text in texts]


@pytest.mark.parametrize(("mode", "kept"), [("failed", 1), ("all", 2), ("off", 0)])
def test_the_setting_says_which_attempts_keep_a_log(configure, mode, kept):
    configure(CAPTURE_LOGS=mode)
    failed, succeeded = talk.enqueue("a"), talk.enqueue("b", fail=False)
    drain(include_later=True)
    expected = [
        {n: info(f"a begins attempt {n}", "a line 0") for n in (1, 2)},
        {1: info("b begins attempt 1", "b line 0")},
    ]
    assert [logs(failed), logs(succeeded)] == [*expected[:kept], {}, {}][:2]


def test_an_async_handlers_tasks_and_threads_are_covered():
    id = evidence.talk_async.enqueue("a")
    drain()
    assert logs(id) == {1: info("a in a task", "a on a thread")}


def test_queries_and_records_that_a_logger_drops_are_left_out(monkeypatch):
    monkeypatch.setattr(logger, "filters", [lambda record: "password" not in record.msg])
    assert log_of(
        lambda _: logging.getLogger("django.db.backends.schema").error("SELECT"),
        lambda _: logger.debug("too low"),
        lambda _: logger.info("a password"),
        lambda _: logger.info("kept"),
    ) == info("kept")


def test_any_record_can_be_stored(monkeypatch):
    monkeypatch.setattr(logger, "propagate", False)

    def log_an_error(context):
        try:
            {}["missing"]
        except KeyError:
            logger.exception("Caught")

    lines = log_of(
        lambda _: logger.info("\0 \ud800 é"), lambda _: logger.info("%d", "x"), log_an_error
    )
    assert lines[:2] == info(r"\x00 \ud800 é", "'%d' could not be formatted (TypeError)")
    assert (lines[2], lines[-1]) == ("ERROR shop.evidence: Caught", "KeyError: 'missing'")


def test_last_resort_and_basic_config_work_as_without_us(monkeypatch, capsys):
    stream = StringIO()
    monkeypatch.setattr(logging.getLogger(), "handlers", [])

    def set_up(context):
        logger.info("quiet")
        logger.warning("loud")
        # It does nothing if the root logger has any handler.
        logging.basicConfig(stream=stream, format="%(funcName)s: %(message)s")
        logger.info("hello")

    assert log_of(set_up) == [*info("quiet"), "WARNING shop.evidence: loud", *info("hello")]
    assert capsys.readouterr().err == "loud\n"
    assert stream.getvalue().startswith("set_up: hello\n")


def mask_in_place(record):
    record.msg, record.args = "> " + record.getMessage().replace("hunter2", "***"), ()
    if record.exc_info:
        text = "".join(traceback.format_exception(record.exc_info[1]))
        record.exc_text = text.replace("hunter2", "***").rstrip()
    return True


def mask_a_copy(record):
    mask_in_place(record := copy(record))
    return record


@pytest.mark.parametrize("level", [logging.INFO, logging.ERROR])
@pytest.mark.parametrize("owner", ["", "shop.evidence"])
@pytest.mark.parametrize(
    "mask", [mask_in_place, mask_a_copy] if sys.version_info >= (3, 12) else [mask_in_place]
)
def test_a_log_is_masked_as_on_the_console(request, mask, owner, level):
    console = logging.StreamHandler(StringIO())
    console.setLevel(level)
    console.addFilter(mask)
    request.addfinalizer(lambda: logging.getLogger(owner).removeHandler(console))

    lines = log_of(
        lambda _: logger.info("before"),
        lambda _: logging.getLogger(owner).addHandler(console),
        lambda _: logger.info("key %s", "hunter2", exc_info=ValueError("hunter2")),
    )
    assert lines == [*info("before", "> key ***"), "ValueError: ***"]
    assert ("> key ***\nValueError: ***" in console.stream.getvalue()) == (level == logging.INFO)


@pytest.mark.database_independent
@given(st.lists(st.lists(st.integers(0, 50_000), max_size=4), max_size=4))
def test_a_log_is_the_same_however_it_is_sent_in_parts(parts):
    whole, received, written = LogBuffer(), LogBuffer(), b""
    for sizes in parts:
        unsent = LogBuffer()
        for size in sizes:
            data = bytes([65 + len(written) % 26]) * size
            whole.add(data), unsent.add(data)
            written += data
        received.extend(unsent.part())
    head, cut, tail = whole.part()
    assert received.text() == whole.text()
    assert written == head + written[len(head) : len(head) + cut] + tail
    assert len(whole.text().encode()) <= MAX_LOG_BYTES


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_on_a_worker_logs_stay_apart_are_cut_and_survive_their_process(start_worker, notes):
    ids = {name: talk.enqueue(name, lines=3000, gate=name) for name in ("ann", "bob", "cyd")}
    killed, hung = evidence.last_words.enqueue(), evidence.hang.enqueue()
    start_worker("--concurrency", "5", "--poll", "0.05")
    for name in ids:
        notes.pid(name)
    for name in ids:
        notes.open(name)

    for name, id in ids.items():
        reaches(id, "dead_lettered")
        first, *middle, last = logs(id)[1]
        assert [first, last] == info(f"{name} begins attempt 1", f"{name} line 2999")
        assert len([line for line in middle if re.fullmatch(r"\[[\d,]+ bytes cut\]", line)]) == 1
        text = monitor.get_sensitive_data(id).logs[0].text
        assert MAX_LOG_BYTES - 200 < len(text) <= MAX_LOG_BYTES
        assert [other for other in ids if other in text] == [name]
    assert reaches(killed, "dead_lettered").progress == (3, 9)
    assert logs(killed) == {1: ["WARNING shop.evidence: About to die"]}
    assert reaches(hung, "dead_lettered").error_type == "jobs.JobTimeout"
    assert logs(hung) == {1: ["WARNING shop.evidence: About to hang"]}


@pytest.mark.django_db(transaction=True)
def test_with_all_the_log_is_stored_while_the_job_runs(work, notes, configure):
    configure(CAPTURE_LOGS="all")
    id = talk.enqueue("a", fail=False, gate="gate")
    work()
    assert wait_for(lambda: logs(id), "the log") == {1: info("a begins attempt 1")}
    assert monitor.get_job(id).state == "running"
    notes.open("gate")
    reaches(id, "succeeded")
    assert logs(id) == {1: info("a begins attempt 1", "a line 0")}


def test_rekeying_covers_logs(configure):
    (old, *_), new = config().encryption_keys, Fernet.generate_key()
    id = evidence.talk_async.enqueue("a")
    drain()
    configure(ENCRYPTION_KEYS=[new])
    assert "The log of attempt 1" in monitor.get_sensitive_data(id).unreadable[-1]
    configure(ENCRYPTION_KEYS=[new, old])
    call_command("backwave_rekey", stdout=StringIO())
    configure(ENCRYPTION_KEYS=[new])
    assert logs(id) == {1: info("a in a task", "a on a thread")}
