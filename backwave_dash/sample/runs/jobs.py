"""Runs of several jobs: a billing batch that gets stuck, and an import in three steps."""

import time

from backwave_dash.sample.jobs import Output, processed
from jobs import Batch, JobContext, Permanent, job

CUSTOMERS = 120
REGIONS = ("us", "us", "apac", "uk", "us", "latam", "eu", "us", "apac", "uk")


@job("bill-customer", labels=["billing"], takes_context=True)
def bill_customer(context: JobContext, customer: int, region: str) -> Output:
    # The rate is there by the time that someone requeues the job.
    if region == "eu" and context.attempt == 1:
        raise Permanent(f"There is no VAT rate for the invoice of customer {customer}.")
    context.then(render_invoice.using(tags={"region": region}).prepare(customer))
    return processed(cents=1900 + customer)


@job("render-invoice", labels=["billing", "media"])
def render_invoice(customer: int) -> Output:
    time.sleep(0.02)
    return processed(file=f"invoice-{customer}.pdf")


@job("summarise-billing", queue="reports", labels=["billing", "report"])
def summarise_billing() -> Output:
    return processed(invoices=CUSTOMERS)


@job("download-feed", queue="bulk", labels=["inventory", "sync"], takes_context=True)
def download_feed(context: JobContext, file: str) -> None:
    context.then(parse_feed.prepare(file))


@job("parse-feed", queue="bulk", labels=["inventory", "sync"], takes_context=True)
def parse_feed(context: JobContext, file: str) -> None:
    context.then(publish_feed.prepare(file))


@job("publish-feed", queue="bulk", labels=["inventory", "search"], takes_context=True)
def publish_feed(context: JobContext, file: str) -> Output:
    if context.attempt == 1:
        raise Permanent("The search index is read-only.")
    return processed(published=file)


def start_runs() -> None:
    customers = ((number, REGIONS[number % len(REGIONS)]) for number in range(CUSTOMERS))
    bills = (bill_customer.using(tags={"region": r}).prepare(n, r) for n, r in customers)
    Batch("monthly billing", bills, on_success=summarise_billing.prepare()).enqueue()
    download_feed.using(tags={"tenant": "42"}).enqueue("supplier.xml")
