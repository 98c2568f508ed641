"""A stored log says what the console says."""

import io
import logging
import re

import loguru
import pytest
import structlog

from jobs import job, monitor
from jobs.testing import drain
from tests.support.processes import ROOT

pytestmark = pytest.mark.django_db

SECRET = "sk-" + str(4242 * 4242)
_warn = []


@job("l.warns", max_attempts=1)
def warns():
    try:
        int("five")
    except ValueError:
        _warn.pop()()
    raise OSError


def stored_log(warn):
    _warn.append(warn)
    id = warns.enqueue()
    drain()
    return monitor.get_sensitive_data(id).logs[0].text


@pytest.fixture
def console(monkeypatch):
    handler, logger = logging.StreamHandler(io.StringIO()), logging.getLogger("console")
    monkeypatch.setattr(logger, "handlers", [handler])
    monkeypatch.setattr(logger, "propagate", False)
    return handler


def test_structlog_gives_its_event_fields_and_traceback(console):
    formatter = structlog.stdlib.ProcessorFormatter
    renderer = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)

    def mask(logger, name, event):
        return event | {"token": "***"}

    console.setFormatter(formatter(processors=[formatter.remove_processors_meta, mask, renderer]))
    logger = structlog.wrap_logger(
        logging.getLogger("console"), [formatter.wrap_for_formatter], structlog.stdlib.BoundLogger
    )
    text = stored_log(lambda: logger.warning("declined", order=7, token=SECRET, exc_info=True))
    assert re.search(r"WARNING console: declined +order=7 token=\*\*\*\n", text), text
    assert 'int("five")' in text
    assert SECRET not in text


def test_what_a_formatter_masks_is_masked(console):
    class Masking(logging.Formatter):
        def format(self, record):
            return super().format(record).replace(SECRET, "***")

    console.setFormatter(Masking())
    text = stored_log(lambda: logging.getLogger("console").warning("Using %s", SECRET))
    assert text.endswith("console: Using ***\n")


def test_the_manuals_bridge_captures_loguru(monkeypatch):
    monkeypatch.setattr(logging.getLogger(__name__), "propagate", False)
    manual = (ROOT / "docs/logs-and-progress.md").read_text()
    exec(re.search(r"```py\n([^`]*loguru[^`]*)```", manual)[1], {})
    try:
        text = stored_log(lambda: loguru.logger.exception("Order {} was declined", 7))
    finally:
        loguru.logger.remove()
    assert "ERROR tests.integrations.test_log_libraries: Order 7 was declined\n" in text
    assert text.count("ValueError: invalid literal") == 1
