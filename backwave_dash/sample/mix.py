"""Which sample jobs are enqueued how often, for whom, and with which arguments."""

import inspect
import random
from bisect import bisect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Generic, TypeVar

from backwave_dash.sample import jobs as types
from jobs import JobTags, JobType, PreparedJob

T = TypeVar("T")


class WeightedChoice(Generic[T]):
    """Draws like ``random.choices``, several times as fast for one value."""

    def __init__(self, weights: Mapping[T, float]) -> None:
        self.values = list(weights)
        total = sum(weights.values())
        self._bounds = [weight / total for weight in accumulate(weights.values())][:-1]

    def draw(self, rng: random.Random) -> T:
        return self.values[bisect(self._bounds, rng.random())]


@dataclass(frozen=True, slots=True, eq=False)
class WorkloadType:
    """A job type with its share of the workload."""

    job_type: JobType[..., Any]
    percent: float
    failure_factor: float = 1
    """Its dead-letter rate, as a multiple of the average."""
    deferred: bool = False
    """Whether jobs of this type are also scheduled days ahead."""

    @property
    def parameters(self) -> list[str]:
        names = list(inspect.signature(self.job_type.handler.function).parameters)
        return names[self.job_type.handler.takes_context :]


WORKLOAD_TYPES = (
    WorkloadType(types.tagged_report, 6),
    WorkloadType(types.charge_card, 10, failure_factor=1.8),
    WorkloadType(types.refund_payment, 1),
    WorkloadType(types.send_invoice, 8),
    WorkloadType(types.screen_order, 5, failure_factor=0.5),
    WorkloadType(types.post_to_ledger, 7, failure_factor=0.3),
    WorkloadType(types.reserve_stock, 5, failure_factor=0.3),
    WorkloadType(types.confirm_order, 5, failure_factor=0.6),
    WorkloadType(types.book_shipment, 4, failure_factor=1.5),
    WorkloadType(types.track_parcel, 3),
    WorkloadType(types.request_review, 2, failure_factor=0.6, deferred=True),
    WorkloadType(types.renew_subscription, 3, failure_factor=2, deferred=True),
    WorkloadType(types.deliver_webhook, 12, failure_factor=2),
    WorkloadType(types.send_welcome, 3, failure_factor=0.8),
    WorkloadType(types.sync_contact, 5),
    WorkloadType(types.sync_stock, 6, failure_factor=0.6),
    WorkloadType(types.index_product, 7, failure_factor=0.2),
    WorkloadType(types.resize_image, 5),
    WorkloadType(types.export_orders, 1.5, failure_factor=1.5),
    WorkloadType(types.send_digest, 1.5, failure_factor=0.6, deferred=True),
)
ANY_TYPE = WeightedChoice({kind: kind.percent for kind in WORKLOAD_TYPES})
DEFERRED_TYPE = WeightedChoice({kind: kind.percent for kind in WORKLOAD_TYPES if kind.deferred})

# Zipf's law. The step is coprime to 2,000, so the ids 1 to 2,000 are shuffled, with 42 the largest.
TENANT = WeightedChoice({str((41 + rank * 617) % 2000 + 1): 1 / (rank + 1) for rank in range(2000)})
REGION = WeightedChoice({"us": 30, "eu": 22, "apac": 20, "uk": 16, "latam": 12})
PRIORITY_SHARE = 0.1

CENTS = {"low": (500, 5_000), "mid": (5_000, 50_000), "high": (50_000, 400_000)}
BAND = WeightedChoice({"low": 52, "mid": 33, "high": 15})

_MAILBOXES = ("accounts", "billing", "hello", "office", "orders", "purchasing")
_EVENTS = ("order.created", "order.paid", "order.shipped", "refund.created", "stock.low")
_ARGUMENTS: dict[str, Callable[[random.Random], object]] = {
    "to": lambda rng: f"{rng.choice(_MAILBOXES)}@example.{rng.choice(('com', 'net', 'org'))}",
    "sku": lambda rng: f"{rng.choice(('MUG', 'TEE', 'BAG', 'CAP'))}-{rng.randrange(100, 1000)}",
    "quantity": lambda rng: rng.randrange(1, 9),
    "event": lambda rng: rng.choice(_EVENTS),
    "days": lambda rng: rng.choice((1, 7, 30)),
}


def order_number(number: int) -> str:
    return f"A-{number + 1000}"


def arguments(
    kind: WorkloadType, rng: random.Random, tenant: str, order: str, band: str
) -> dict[str, Any]:
    known = {"tenant": tenant, "order": order, "cents": rng.randrange(*CENTS[band])}
    return {name: known.get(name) or _ARGUMENTS[name](rng) for name in kind.parameters}


def new_job(rng: random.Random, order: str) -> PreparedJob:
    """One more job like those of the reference workload."""
    kind, tenant, band = ANY_TYPE.draw(rng), TENANT.draw(rng), BAND.draw(rng)
    given = arguments(kind, rng, tenant, order, band)
    tags = JobTags.EMPTY.with_tag("tenant", tenant).with_tag("region", REGION.draw(rng))
    if "order" in given:
        tags = tags.with_tag("order", order)
    if "cents" in given:
        tags = tags.with_tag("amount-band", band)
    if rng.random() < PRIORITY_SHARE:
        tags = tags.with_label("priority")
    return kind.job_type.using(tags=tags).prepare(**given)
