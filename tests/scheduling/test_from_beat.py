"""The guide's table of beat's entries, held against Celery itself."""

import re
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from celery import Celery
from celery.schedules import crontab

from jobs.schedules.cron import Cron
from tests.support.processes import ROOT

pytestmark = pytest.mark.database_independent

GUIDE = (ROOT / "docs/from-celery.md").read_text()
START = datetime(2031, 1, 1, tzinfo=UTC)


def beat_ticks(entry, zone):
    app = Celery(set_as_current=False)
    app.conf.timezone, entry.app, last = zone, app, START
    while True:
        entry.nowfun = lambda last=last: last.astimezone(app.timezone)
        last += entry.remaining_estimate(last.astimezone(app.timezone))
        yield last


def test_each_entry_fires_when_its_cron_expression_does():
    rows = re.findall(r"^\| `(crontab\(.*\))` \| `(.*?)`", GUIDE, re.MULTILINE)
    assert len(rows) >= 4
    for entry, cron in rows:
        theirs = beat_ticks(eval(entry, {"crontab": crontab}), "Asia/Tokyo")
        ours = Cron.parse(cron, "Asia/Tokyo").ticks_after(START)
        assert [*islice(ours, 20)] == [*islice(theirs, 20)], entry


def test_two_plain_day_fields_mean_either_day_here_and_both_in_beat():
    theirs = next(beat_ticks(crontab(0, 0, day_of_month=13, day_of_week="fri"), "UTC"))
    assert theirs == datetime(2031, 6, 13, tzinfo=UTC)
    assert Cron.parse("0 0 13 * FRI", "UTC").first_after(START) == START + timedelta(days=2)


@pytest.mark.parametrize("own", [None, "Asia/Tokyo"])
def test_beat_takes_celery_timezone_and_otherwise_djangos(settings, own):
    settings.TIME_ZONE = "Europe/Berlin"
    if own:
        settings.CELERY_TIMEZONE = own
    app = Celery(set_as_current=False)
    app.config_from_object("django.conf:settings", namespace="CELERY")
    assert str(app.timezone) == (own or "Europe/Berlin")
    assert "`CELERY_TIMEZONE`" in GUIDE
