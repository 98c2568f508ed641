"""Job types for the Monitor's tests and benchmarks."""

from datetime import timedelta

from jobs import job


@job("monitor-scripted", max_attempts=2, backoff=lambda _: timedelta(0), takes_context=True)
def scripted(context, tags=(), fail=False):
    for key, value in tags:
        context.add_tag(key, value) if key else context.add_label(value)
    if fail:
        raise ValueError("As scripted.")


@job("monitor-traffic", queue="traffic", labels=["billing", "report"], takes_context=True)
def traffic(context):
    context.add_label("processed")
