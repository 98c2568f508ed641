"""Runs in the project's own process, since a user model cannot be swapped in a running one."""

import re
from datetime import UTC, datetime
from pathlib import Path

import django
from django.core.management import call_command
from django.db import connections
from django.test import Client

MOUNT = "/back/office"


def main():
    django.setup()
    from rest_framework.authtoken.models import Token

    from jobs import JobTags, monitor
    from jobs.management.roles import create_roles
    from jobs.models import Job
    from tests.hosts.particular.jobs import fail
    from tests.hosts.particular.models import Member

    call_command("check", fail_level="WARNING")
    call_command("makemigrations", "particular", verbosity=0)
    call_command("migrate", verbosity=0)
    call_command("migrate", "backwave", database="queue", verbosity=0)
    call_command("collectstatic", interactive=False, verbosity=0)
    member = Member.objects.create(email="ann@example.com")
    member.groups.add(create_roles()["admin"])

    with connections["queue"].cursor() as cursor:
        # An id that a thousands separator would spoil.
        cursor.execute("INSERT INTO sqlite_sequence VALUES ('backwave_job', 1233)")
    id = fail.using(tags=JobTags.EMPTY.with_tag("tenant", "42")).enqueue()
    call_command("backwave_worker", burst=True)
    Job.objects.update(enqueued_at=datetime(2026, 3, 4, 4, 0, tzinfo=UTC))
    assert (id, Job.objects.using("default").count()) == (1234, 0)

    browser = Client()
    assert browser.get(f"{MOUNT}/jobs/").url == f"/door/?next={MOUNT}/jobs/"
    assert browser.get(f"{MOUNT}/api/jobs/").status_code == 401
    assert browser.get(f"{MOUNT}/metrics").status_code == 401
    scraped = browser.get(f"{MOUNT}/metrics", headers={"Authorization": "Bearer scrape"})
    assert 'state="dead_lettered"} 1.0' in scraped.text

    browser.force_login(member)
    for route in ("", "jobs/", "jobs/facets/", "dead-letters/", "queues/", "audit/", "jobs/1234/"):
        page = browser.get(f"{MOUNT}/{route}")
        assert page.status_code == 200, route
        assert not re.findall(rf'(?:href|action|hx-get)="/(?!{MOUNT[1:]}/)[^"]*', page.text), route
        assert "1.234/" not in page.text, route
    assert all(part in page.text for part in ("tried", "It broke.", "ann@example.com"))
    assert "09:30" in page.text
    assert "IST" in page.text or "Asia/Kolkata" in page.text
    assets = re.findall(r"https://cdn.example.com/assets/([^\"]+)", page.text)
    assert assets
    for asset in assets:
        assert re.search(r"\.[0-9a-f]{12}\.", asset), asset
        assert Path("collected", asset).is_file(), asset
    assert "cdn.example.com" in page["Content-Security-Policy"]

    api = Client(headers={"Authorization": f"Token {Token.objects.create(user=member).key}"})
    [job] = api.get(f"{MOUNT}/api/jobs/?enqueued_since=2026-03-04T09:30").json()["results"]
    assert job["enqueued_at"] == "2026-03-04T04:00:00Z"
    assert api.get(f"{MOUNT}/api/jobs/?enqueued_since=2026-03-04T09:31").json()["results"] == []
    assert api.get(f"{MOUNT}/api/jobs/?tenant=42").status_code == 400
    schema = api.get(f"{MOUNT}/api/schema/").json()
    assert (schema["info"]["title"], schema["servers"]) == (
        "Backwave Dash",
        [{"url": f"{MOUNT}/api"}],
    )
    assert schema["paths"]["/jobs/"]["get"]["operationId"] == "list_jobs"
    requeue = f"{MOUNT}/api/jobs/requeue/?label=tried"
    assert api.post(requeue, {"reason": "Fixed."}, "application/json").json()["moved"] == 1
    assert monitor.list_audit()[0].actor == "ann@example.com"
    print("Every page and route works.")


if __name__ == "__main__":
    main()
