"""Job types that end as the walk tells them to."""

from functools import partial

from jobs import Cancelled, Limit, Permanent, Snooze, job
from tests.guarantees.model import BACKOFF, BUDGET, SNOOZE, STARTS_A_MINUTE

ENDINGS = {
    "failed": OSError,
    "permanent": Permanent,
    "snoozed": partial(Snooze, SNOOZE),
    "cancelled": Cancelled,
}


def handle(context, work, key, version):
    context.add_tag("attempt", str(context.attempt))
    context.ran_with = [work, key, version]
    context.then(*context.follow_ups)
    if context.ending in ENDINGS:
        raise ENDINGS[context.ending]()


LIMITS = {
    "plain": None,
    "tick": None,
    "limited": Limit(running=1, per_argument="key"),
    "rated": Limit(rate=f"{STARTS_A_MINUTE}/m"),
}
TYPES = {
    kind: job(
        f"g.{kind}", max_attempts=BUDGET, backoff=lambda _: BACKOFF, takes_context=True, limit=limit
    )(handle)
    for kind, limit in LIMITS.items()
}
