"""The job types of a fictional shop platform.

``critical`` and ``default`` are a strict-priority pair: money moves before anything else does.
"""

import logging
import time
from typing import Any

from backwave_dash.sample.services import (
    CARRIER,
    LEDGER,
    MAIL,
    PARTNER,
    PAYMENTS,
    SEARCH,
    STORAGE,
    WAREHOUSE,
)
from jobs import JobContext, JobTags, Permanent, current_job, enqueue_many, job

QUEUES = ("critical", "default", "reports", "bulk")
ROWS_PER_SECOND = 100
HEADER = "sku,title,price,stock"

logger = logging.getLogger(__name__)

Output = dict[str, Any]


@job("tagged-report", queue="reports", labels=["billing", "report"], takes_context=True)
def tagged_report(context: JobContext, tenant: str) -> dict[str, int]:
    context.add_label("processed")
    context.add_tag("amount-band", "high")
    return {"rows": 12}


def processed(**output: Any) -> Output:
    """Code below a handler reaches the running job through ``current_job()``."""
    if context := current_job():
        context.add_label("processed")
    return output


@job("charge-card", queue="critical", labels=["billing", "payments"], max_attempts=3)
def charge_card(tenant: str, order: str, cents: int) -> Output:
    PAYMENTS.call("POST /v1/charges")
    return processed(charged=cents, fee=30 + cents * 29 // 1000)


@job("refund-payment", queue="critical", labels=["billing", "payments"], max_attempts=3)
def refund_payment(tenant: str, order: str, cents: int) -> Output:
    PAYMENTS.call("POST /v1/refunds")
    return processed(refunded=cents)


@job("send-invoice", queue="critical", labels=["billing", "email"])
def send_invoice(tenant: str, order: str, cents: int, to: str) -> Output:
    MAIL.call("send invoice.pdf")
    return processed(accepted=[to], total=cents)


@job("screen-order", queue="critical", labels=["orders", "payments"], max_attempts=3)
def screen_order(tenant: str, order: str, cents: int) -> Output:
    PARTNER.call("POST /v2/risk-scores")
    return processed(score=cents % 37, decision="accept")


@job("post-to-ledger", labels=["billing", "sync"], max_attempts=3)
def post_to_ledger(tenant: str, order: str, cents: int) -> Output:
    LEDGER.call("UPDATE account_balance")
    return processed(debit=cents, credit=cents)


@job("reserve-stock", labels=["orders", "inventory"], max_attempts=3)
def reserve_stock(tenant: str, order: str, sku: str, quantity: int) -> Output:
    LEDGER.call("UPDATE stock_level")
    return processed(reserved={sku: quantity})


@job("confirm-order", labels=["orders", "email"], max_attempts=3)
def confirm_order(tenant: str, order: str, to: str) -> Output:
    MAIL.call("send order-confirmation")
    return processed(accepted=[to])


@job("book-shipment", labels=["orders", "shipping"], max_attempts=3)
def book_shipment(tenant: str, order: str, quantity: int) -> Output:
    CARRIER.call("POST /shipments")
    return processed(parcels=1 + quantity // 4, service="standard")


@job("track-parcel", queue="bulk", labels=["shipping", "sync"], max_attempts=3)
async def track_parcel(tenant: str, order: str) -> Output:
    await CARRIER.acall("GET /tracking")
    return processed(status="in_transit")


@job("request-review", queue="bulk", labels=["customers", "email"], max_attempts=3)
def request_review(tenant: str, order: str, to: str) -> Output:
    MAIL.call("send review-request")
    return processed(accepted=[to])


@job("renew-subscription", labels=["billing", "customers"], max_attempts=3)
def renew_subscription(tenant: str, cents: int) -> Output:
    # Either step can time out, and each is a failure of its own.
    load_plan()
    collect_renewal()
    return processed(charged=cents, months=1)


def load_plan() -> None:
    WAREHOUSE.call("SELECT FROM subscription_plans")


def collect_renewal() -> None:
    PAYMENTS.call("POST /v1/subscriptions/renew")


@job("deliver-webhook", labels=["webhook", "sync"], timeout=30)
async def deliver_webhook(tenant: str, event: str) -> Output:
    await PARTNER.acall("POST /hooks/shop")
    return processed(event=event, status=204)


@job("send-welcome", labels=["customers", "email"], max_attempts=3)
def send_welcome(tenant: str, to: str) -> Output:
    MAIL.call("send welcome")
    return processed(accepted=[to])


@job("sync-contact", queue="bulk", labels=["customers", "sync"], max_attempts=3)
def sync_contact(tenant: str, to: str) -> Output:
    PARTNER.call("PUT /v3/contacts")
    return processed(updated=1)


@job("sync-stock", queue="bulk", labels=["inventory", "sync"], max_attempts=3)
def sync_stock(tenant: str, sku: str, quantity: int) -> Output:
    PARTNER.call("PUT /v1/listings")
    return processed(listed={sku: quantity})


@job("index-product", queue="bulk", labels=["inventory", "search"], max_attempts=3)
def index_product(tenant: str, sku: str) -> Output:
    SEARCH.call("PUT /products/_doc")
    return processed(indexed=[sku])


@job("resize-image", queue="bulk", labels=["inventory", "media"], max_attempts=3, timeout=60)
def resize_image(tenant: str, sku: str) -> Output:
    STORAGE.call("GET /uploads/original")
    return processed(files=[f"{sku}-{width}.webp" for width in (320, 1280)])


@job("export-orders", queue="reports", labels=["orders", "report"], max_attempts=2, timeout=120)
def export_orders(tenant: str, days: int, to: str) -> Output:
    WAREHOUSE.call("SELECT FROM order_lines")
    return processed(rows=days * 143, file="orders.csv")


@job("send-digest", queue="reports", labels=["email", "report"], max_attempts=2, timeout=120)
def send_digest(tenant: str, days: int, to: str) -> Output:
    WAREHOUSE.call("SELECT FROM daily_sales")
    return processed(accepted=[to], days=days)


# Only the demo enqueues these two. They are not in the reference workload.


@job("import-products", queue="bulk", labels=["inventory", "sync"], takes_context=True)
def import_products(context: JobContext, file: str, rows: int, delimiter: str = ",") -> Output:
    logger.info("Opened %s, which has %s rows", file, rows)
    columns = read_header(delimiter)
    for row in range(1, rows + 1):
        context.raise_if_cancelled()
        time.sleep(1 / ROWS_PER_SECOND)
        context.progress(row, rows)
        if row % 500 == 0:
            logger.info("Saved rows %s to %s", row - 499, row)
        elif row % 1300 == 1299:
            logger.warning("Row %s has no price, so the old one is kept", row)
    return processed(rows=rows, columns=columns)


def read_header(delimiter: str) -> list[str]:
    columns = HEADER.split(delimiter)
    logger.info("Split the header at %r into %s", delimiter, columns)
    if "sku" not in columns:
        raise Permanent("The file has no column named sku.")
    return columns


@job("reindex-catalogue", queue="bulk", labels=["inventory", "search"], takes_context=True)
def reindex_catalogue(context: JobContext, tenant: str, products: int) -> Output:
    index = index_product.using(tags=JobTags(tag for tag in context.tags if tag.key))
    ids = enqueue_many(index.prepare(tenant, f"SKU-{1000 + n}") for n in range(products))
    logger.info("Enqueued %s products for indexing", len(ids))
    return processed(enqueued=len(ids))
