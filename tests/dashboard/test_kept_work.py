"""What someone typed, ticked or filtered by survives whatever goes wrong."""

import json
from urllib.parse import quote, urlencode

import pytest
from django.test import Client

from jobs import monitor, operations
from jobs.core.durations import parse_duration
from jobs.models import Bulk
from tests.dashboard.pages import ADMIN, Reader
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db

LONG = "語" * 500


def test_an_edit_survives_the_end_of_its_session(make_user):
    id, user = make_job("dead_lettered"), make_user("ann", *ADMIN)
    reader = Reader(Client(enforce_csrf_checks=True))
    reader.client.force_login(user)
    form = reader.get(f"/ops/jobs/{id}/edit/")
    reader.client.logout()
    kept = form.press("Requeue with these arguments", kwargs='{"a": "<b>"}')
    assert (kept.status, kept.texts("textarea")[-1]) == (403, '{"a": "<b>"}')

    reader.client.force_login(user)
    del reader.client.cookies["csrftoken"]
    reader.get("/ops/")
    kept.press("Send it again").press("Send it again")
    assert monitor.get_sensitive_data(id).payload["kwargs"] == {"a": "<b>"}


def test_another_sites_form_is_not_offered_again(make_user):
    client = Client(enforce_csrf_checks=True)
    client.force_login(make_user("ann", *ADMIN))
    url = f"/ops/jobs/{make_job('dead_lettered')}/edit/"
    for headers in ({"Origin": "https://other.invalid"}, {"Sec-Fetch-Site": "cross-site"}):
        assert "<form" not in client.post(url, {"kwargs": "{}"}, headers=headers).text


def test_an_edit_of_three_megabytes_is_refused_and_kept(admin):
    text = json.dumps({"a": "é" * 1_500_000}, ensure_ascii=False)
    form = admin.get(f"/ops/jobs/{make_job('dead_lettered')}/edit/")
    refused = form.press("Requeue with these arguments", kwargs=text)
    assert (refused.status, "Nothing was changed" in refused.html, text[7:-2] in refused.html) == (
        400,
        True,
        True,
    )


def test_an_expired_confirmation_leads_back_to_the_ticks_with_the_reason(operator):
    make_job("dead_lettered")
    listed = operator.get("/ops/jobs/?state=dead_lettered")
    asked = listed.press(
        "Requeue", "#selected-actions button", job=listed.find(".row input")["value"]
    )
    Bulk.objects.all().delete()
    back = asked.press("Requeue 1 job", reason="fixed upstream")
    assert (back.url, back.find(".row input").has_attr("checked")) == (listed.url, True)
    assert "“fixed upstream”" in back.text(".notices")


def test_a_long_filter_survives_signing_in_the_form_and_an_action(make_user):
    user = make_user("ann", *ADMIN)
    user.set_password("secret"), user.save()
    make_job("dead_lettered", tags=dict.fromkeys("abcd", LONG))
    url = f"/ops/jobs/?tag.a={quote(LONG)}"
    page = Reader(Client()).get(url).press("Sign in", username="ann", password="secret")
    assert page.url == url
    for key in "bcd":
        page = page.press("Add", key=key, value=LONG)
    assert (len(page.ids), len(page.texts(".chip"))) == (1, 4)
    assert page.press("Requeue all matching").press("Requeue 1 job").url == page.url


def test_a_twenty_first_tag_leads_back_to_the_twenty(viewer):
    twenty = urlencode([("label", f"l{n}") for n in range(19)] + [("tag.a", "1")])
    refused = viewer.get(f"/ops/jobs/?{twenty}&label=more")
    assert (refused.status, refused.find(".dialog a")["href"]) == (400, f"/ops/jobs/?{twenty}")


@pytest.mark.parametrize(("key", "shown"), [(" a b ", "␣a b␣"), ("a\nb", "a↵b")])
def test_a_chosen_key_is_exact_and_its_blanks_show(viewer, key, shown):
    id, _ = make_job(tags={key: " "}), make_job(tags={"a b": "x"})
    page = viewer.get("/ops/jobs/").press("Add", key=key.replace("\n", ""), chosen=quote(key))
    assert (page.ids, page.text(".row .pill")) == ([id], f"{shown} ␣")


def test_a_second_value_of_a_key_offers_to_replace_the_first(viewer):
    _, id = make_job(tags={"tenant": "42"}), make_job(tags={"tenant": "659"})
    page = viewer.get("/ops/jobs/?tag.tenant=42").press("Add", key="tenant", value="659")
    assert page.follow("#replace").ids == [id]


def test_a_stale_pause_says_that_it_changed_nothing(operator):
    make_job()
    stale = operator.get("/ops/queues/")
    operations.pause_queue("default")
    assert "already paused" in stale.press("Pause default").text(".notices")


@pytest.mark.parametrize("text", ["1h 30m", "1h30min", "1 hour 30 minutes", "1.5h", "5400s"])
def test_one_grammar_for_lengths_of_time(text):
    assert parse_duration(text).total_seconds() == 5400
