"""The names that ``jobs.monitor`` serves, each with its async twin."""

from asgiref.sync import sync_to_async

from jobs.alerts.reads import list_alerts, list_views
from jobs.core.scope import scoped
from jobs.db.reading import now, snapshot
from jobs.integrations.celery.store.reads import find_job_id, list_external_ids
from jobs.monitor.audit import AuditEntry, list_audit
from jobs.monitor.batches import get_batch, list_batches
from jobs.monitor.breakdown import get_breakdown_page
from jobs.monitor.facets import count_jobs, get_field_facet, get_sidebar, get_tag_facet
from jobs.monitor.listing import (
    aiter_jobs,
    get_job,
    get_jobs,
    iter_jobs,
    list_attempts,
    list_jobs,
    list_slowest_jobs,
)
from jobs.monitor.messages.reads import MessageGroup, get_message_groups
from jobs.monitor.pauses import PauseSnapshot, list_pauses
from jobs.monitor.queues import has_live_worker, list_queues, list_workers
from jobs.monitor.search.suggestions import find_case_variants, suggest_keys, suggest_values
from jobs.monitor.sensitive import get_sensitive_data
from jobs.monitor.timings.percentiles import get_field_timings, get_tag_timings, get_timings
from jobs.monitor.timings.suspects import get_slow_suspects
from jobs.monitor.trends import get_histogram, get_time_span
from jobs.monitor.triage.failures import get_failure, list_failures
from jobs.monitor.triage.history import get_failure_history
from jobs.monitor.triage.suspects import get_suspects
from jobs.schedules.reads import list_schedules

acount_jobs = sync_to_async(count_jobs)
afind_case_variants = sync_to_async(find_case_variants)
afind_job_id = sync_to_async(find_job_id)
aget_batch = sync_to_async(get_batch)
aget_breakdown_page = sync_to_async(get_breakdown_page)
aget_failure = sync_to_async(get_failure)
aget_failure_history = sync_to_async(get_failure_history)
aget_field_facet = sync_to_async(get_field_facet)
aget_field_timings = sync_to_async(get_field_timings)
aget_histogram = sync_to_async(get_histogram)
aget_job = sync_to_async(get_job)
aget_jobs = sync_to_async(get_jobs)
aget_message_groups = sync_to_async(get_message_groups)
aget_sensitive_data = sync_to_async(get_sensitive_data)
aget_sidebar = sync_to_async(get_sidebar)
aget_slow_suspects = sync_to_async(get_slow_suspects)
aget_suspects = sync_to_async(get_suspects)
aget_tag_facet = sync_to_async(get_tag_facet)
aget_tag_timings = sync_to_async(get_tag_timings)
aget_time_span = sync_to_async(get_time_span)
aget_timings = sync_to_async(get_timings)
ahas_live_worker = sync_to_async(has_live_worker)
alist_alerts = sync_to_async(list_alerts)
alist_attempts = sync_to_async(list_attempts)
alist_audit = sync_to_async(list_audit)
alist_batches = sync_to_async(list_batches)
alist_external_ids = sync_to_async(list_external_ids)
alist_failures = sync_to_async(list_failures)
alist_jobs = sync_to_async(list_jobs)
alist_pauses = sync_to_async(list_pauses)
alist_queues = sync_to_async(list_queues)
alist_schedules = sync_to_async(list_schedules)
alist_slowest_jobs = sync_to_async(list_slowest_jobs)
alist_views = sync_to_async(list_views)
alist_workers = sync_to_async(list_workers)
asuggest_keys = sync_to_async(suggest_keys)
asuggest_values = sync_to_async(suggest_values)

__all__ = [
    "AuditEntry",
    "MessageGroup",
    "PauseSnapshot",
    "acount_jobs",
    "afind_case_variants",
    "afind_job_id",
    "aget_batch",
    "aget_breakdown_page",
    "aget_failure",
    "aget_failure_history",
    "aget_field_facet",
    "aget_field_timings",
    "aget_histogram",
    "aget_job",
    "aget_jobs",
    "aget_message_groups",
    "aget_sensitive_data",
    "aget_sidebar",
    "aget_slow_suspects",
    "aget_suspects",
    "aget_tag_facet",
    "aget_tag_timings",
    "aget_time_span",
    "aget_timings",
    "ahas_live_worker",
    "aiter_jobs",
    "alist_alerts",
    "alist_attempts",
    "alist_audit",
    "alist_batches",
    "alist_external_ids",
    "alist_failures",
    "alist_jobs",
    "alist_pauses",
    "alist_queues",
    "alist_schedules",
    "alist_slowest_jobs",
    "alist_views",
    "alist_workers",
    "asuggest_keys",
    "asuggest_values",
    "count_jobs",
    "find_case_variants",
    "find_job_id",
    "get_batch",
    "get_breakdown_page",
    "get_failure",
    "get_failure_history",
    "get_field_facet",
    "get_field_timings",
    "get_histogram",
    "get_job",
    "get_jobs",
    "get_message_groups",
    "get_sensitive_data",
    "get_sidebar",
    "get_slow_suspects",
    "get_suspects",
    "get_tag_facet",
    "get_tag_timings",
    "get_time_span",
    "get_timings",
    "has_live_worker",
    "iter_jobs",
    "list_alerts",
    "list_attempts",
    "list_audit",
    "list_batches",
    "list_external_ids",
    "list_failures",
    "list_jobs",
    "list_pauses",
    "list_queues",
    "list_schedules",
    "list_slowest_jobs",
    "list_views",
    "list_workers",
    "now",
    "scoped",
    "snapshot",
    "suggest_keys",
    "suggest_values",
]
