"""Syncing accounts with a partner: two schedules, unique jobs, a limit and a snooze."""

import time
from datetime import timedelta

from backwave_dash.sample.jobs import Output, processed, send_digest
from jobs import JobContext, JobTags, Limit, Snooze, enqueue_many, job, schedule

TENANTS = ("42", "659", "1276")
RESOURCES = ("products", "prices", "stock", "customers", "orders")
SECONDS_PER_SYNC = 8


@job(
    "sync-account",
    queue="bulk",
    labels=["customers", "sync"],
    takes_context=True,
    limit=Limit(running=1, rate="10/m", per_argument="tenant"),
)
def sync_account(context: JobContext, tenant: str, resource: str) -> Output:
    if resource == "prices" and context.attempt == 1:
        context.add_label("rate-limited")
        raise Snooze(timedelta(seconds=30))  # As if the partner had sent Retry-After: 30.
    time.sleep(SECONDS_PER_SYNC)
    return processed(synced=resource)


@job("sync-all-accounts", queue="bulk", labels=["customers", "sync"])
def sync_all_accounts() -> Output:
    """A sync that has not finished since the last time is not enqueued again."""
    syncs = [
        sync_account.using(tags=_of(tenant), unique=f"{tenant}/{resource}").prepare(
            tenant, resource
        )
        for tenant in TENANTS
        for resource in RESOURCES
    ]
    return processed(syncs=len(enqueue_many(syncs)))


def _of(tenant: str) -> JobTags:
    return JobTags.EMPTY.with_tag("tenant", tenant)


schedule("account-sync", "* * * * *", sync_all_accounts)
schedule(
    "weekly-digest",
    "0 7 * * mon",
    send_digest.using(tags=_of("42")),
    kwargs={"tenant": "42", "days": 7, "to": "office@example.com"},
    time_zone="Europe/Berlin",
)
