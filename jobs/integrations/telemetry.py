"""What Sentry and OpenTelemetry are told about an attempt. All of it is public."""

from itertools import groupby

from jobs import JobContext


def job_facts(context: JobContext) -> dict[str, str]:
    facts = {
        "job.id": str(context.job_id),
        "job.type": context.wire_name,
        "job.queue": context.queue,
        "job.attempt": str(context.attempt),
    }
    for key, tags in groupby(context.tags, lambda tag: tag.key):
        values = [tag.value for tag in tags]
        if key is None:
            facts |= {f"label.{value}": "true" for value in values}
        else:
            facts[f"tag.{key}"] = ", ".join(values)
    return facts


def messaging_attributes(context: JobContext) -> dict[str, str]:
    """By OpenTelemetry's semantic conventions, which Sentry's queue views read too."""
    return {
        "messaging.system": "backwave",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": context.queue,
        "messaging.message.id": str(context.job_id),
    }
