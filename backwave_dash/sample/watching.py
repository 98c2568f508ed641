"""The view and the alerts that the demo starts with. No alert has a channel, so nothing is sent."""

from datetime import timedelta

from jobs import operations


def save_view_and_alerts() -> None:
    operations.save_view(
        "EU billing", "label=billing&tag.region=eu&finished_since=-24h", actor="operator"
    )
    operations.save_alert(
        "billing-failures",
        filter="label=billing",
        measure="dead_letters",
        above=5,
        window=timedelta(hours=4),
        per="tenant",
        actor="operator",
    )
    operations.save_alert(
        "stuck-queue", measure="oldest_wait", above=timedelta(minutes=15), actor="operator"
    )
