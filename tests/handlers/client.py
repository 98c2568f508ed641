from jobs import job


@job("client-report", queue="reports", labels=["billing", "report"], max_attempts=3)
def report(tenant, rows=1):
    return rows


@job("client-with-context", takes_context=True)
def with_context(context, tenant):
    return context.job_id
