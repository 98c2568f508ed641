"""Each field of a job, listed once: its kind, and whether it is filtered, faceted and indexed.

Query checks, SQL, the facet index, the sidebar, the filter form, the API schema and the command
line all derive from ``FIELDS``. A test holds its columns equal to those of the ``Job`` model.
"""

import hashlib

from jobs.core.field_types import Field, Kind
from jobs.core.order import LEVEL_LENGTH, MAX_FAIR_KEY_LENGTH, MAX_PRIORITY
from jobs.core.states import Engine, JobPhase, JobState, Muting, Unmuted

MAX_QUEUE_LENGTH = 100
MAX_WIRE_NAME_LENGTH = 200
MAX_ERROR_TYPE_LENGTH = 300
MAX_RELEASE_LENGTH = 100
MAX_BATCH_NAME_LENGTH = 200
FINGERPRINT_LENGTH = 16
MAX_CRON_LENGTH = 1000
LONGEST_MS = 2**39 - 1
"""A longer duration is stored as this, which is the most that the index holds."""
DIGEST_LENGTH = 32
MAX_LIMIT_KEY_LENGTH = MAX_WIRE_NAME_LENGTH + 1 + DIGEST_LENGTH


# Links, forms and the sidebar list the fields in this order.
FIELDS = (
    Field("id", Kind.INTEGER),
    Field(
        "state",
        Kind.CHOICE,
        choices=JobState,
        changes_with_state=True,
        filtered=True,
        faceted=True,
        indexed=True,
    ),
    Field(
        "phase",
        Kind.CHOICE,
        choices=JobPhase,
        is_column=False,
        computed_from=("state", "retrying", "due_at", "waits_for"),
        filtered=True,
        faceted=True,
        indexed=True,
        description="Why a scheduled job waits.",
    ),
    Field(
        "queue", Kind.TEXT, max_length=MAX_QUEUE_LENGTH, filtered=True, faceted=True, indexed=True
    ),
    Field(
        "wire_name",
        Kind.TEXT,
        max_length=MAX_WIRE_NAME_LENGTH,
        filtered=True,
        faceted=True,
        indexed=True,
        title="type",
        description="The job type.",
    ),
    Field(
        "error_type",
        Kind.TEXT,
        max_length=MAX_ERROR_TYPE_LENGTH,
        changes_with_state=True,
        filtered=True,
        faceted=True,
        indexed=True,
        of_failure=True,
        title="error",
        description="The class of the latest failure.",
    ),
    Field(
        "fingerprint",
        Kind.TEXT,
        max_length=FINGERPRINT_LENGTH,
        changes_with_state=True,
        of_failure=True,
        filtered=True,
        indexed=True,
        description="The fingerprint of the latest failure.",
    ),
    Field(
        "engine",
        Kind.CHOICE,
        choices=Engine,
        filtered=True,
        faceted=True,
        indexed=True,
        hide_single_value=True,
        description="What runs the job.",
    ),
    Field(
        "release",
        Kind.TEXT,
        max_length=MAX_RELEASE_LENGTH,
        of_failure=True,
        filtered=True,
        faceted=True,
        indexed=True,
        hide_single_value=True,
        description="The release that ran the latest attempt.",
    ),
    Field(
        "priority",
        Kind.INTEGER,
        bounds=(-MAX_PRIORITY, MAX_PRIORITY),
        filtered=True,
        faceted=True,
        indexed=True,
        hide_single_value=True,
        description="Higher starts first.",
    ),
    Field(
        "fair_key",
        Kind.TEXT,
        max_length=MAX_FAIR_KEY_LENGTH,
        filtered=True,
        faceted=True,
        indexed=True,
        hide_single_value=True,
        description="The key under which the job takes turns.",
    ),
    Field(
        "action_id",
        Kind.INTEGER,
        is_column=False,
        filtered=True,
        title="action",
        description="Jobs that an action moved: the id of its audit entry.",
    ),
    Field(
        "search_id",
        Kind.INTEGER,
        is_column=False,
        filtered=True,
        title="search",
        description="Jobs that a search found: its id.",
    ),
    Field(
        "parent_id",
        Kind.INTEGER,
        filtered=True,
        title="parent",
        description="Jobs that one job enqueued: its id.",
    ),
    Field(
        "ancestor_id",
        Kind.INTEGER,
        is_column=False,
        filtered=True,
        title="ancestor",
        description="Jobs that one job enqueued, those that they did, and so on: its id.",
    ),
    Field(
        "batch_id",
        Kind.INTEGER,
        filtered=True,
        title="batch",
        description="The members of a batch, and of the batches inside it: its id.",
    ),
    Field("callback", Kind.TEXT, max_length=16),
    Field("enqueued_at", Kind.TIME, changes_with_state=True, filtered=True, indexed=True),
    Field(
        "due_at",
        Kind.TIME,
        changes_with_state=True,
        filtered=True,
        description="Only scheduled jobs that are not held have it.",
    ),
    Field("finished_at", Kind.TIME, changes_with_state=True, filtered=True, indexed=True),
    Field("failed_at", Kind.TIME, is_column=False, of_failure=True, filtered=True),
    Field(
        "unmuted",
        Kind.CHOICE,
        choices=Unmuted,
        is_column=False,
        of_failure=True,
        filtered=True,
        description="Jobs with such a failed attempt, whose failure is not muted.",
    ),
    Field(
        "failure_status",
        Kind.CHOICE,
        choices=Muting,
        is_column=False,
        of_failure=True,
        filtered=True,
        description="Whether the latest failure is muted.",
    ),
    Field("run_ms", Kind.DURATION, filtered=True, indexed=True, description="The run time."),
    Field("wait_ms", Kind.DURATION, filtered=True, indexed=True, description="From due to start."),
    Field("worker_ms", Kind.DURATION, indexed=True),
    Field("attempts", Kind.INTEGER, changes_with_state=True),
    Field("max_attempts", Kind.INTEGER, changes_with_state=True),
    Field("budget", Kind.INTEGER, changes_with_state=True),
    Field("retrying", Kind.FLAG, changes_with_state=True),
    Field("lease_expires_at", Kind.TIME, changes_with_state=True),
    Field("cancel_requested", Kind.FLAG, changes_with_state=True),
    Field("isolate", Kind.FLAG),
    Field("worker_losses", Kind.INTEGER),
    Field("run_alone", Kind.FLAG),
    Field("grace_until", Kind.TIME),
    Field("limit_key", Kind.TEXT, max_length=MAX_LIMIT_KEY_LENGTH),
    Field("waits_for", Kind.TEXT, max_length=16),
    Field("paused_by", Kind.TEXT, max_length=300),
    Field("freed_at", Kind.TIME),
    Field("held_since", Kind.TIME),
    Field("lane", Kind.TEXT, max_length=LEVEL_LENGTH + MAX_FAIR_KEY_LENGTH),
    Field("deadline", Kind.TIME),
    Field("timeout", Kind.SECONDS),
    Field("is_debounced", Kind.FLAG),
    Field("is_ahead", Kind.FLAG),
    Field("returns", Kind.INTEGER),
    Field("unique_key", Kind.TEXT, max_length=DIGEST_LENGTH),
    Field("tick", Kind.TIME),
    Field("payload", Kind.SEALED),
    Field("output", Kind.SEALED),
)

COLUMNS = tuple(field.name for field in FIELDS if field.is_column)
STATE_COLUMNS = tuple(field.name for field in FIELDS if field.changes_with_state)
"""The columns that a change of state writes, whichever engine runs the job."""
FAILURE_COLUMNS = tuple(field.name for field in FIELDS if field.of_failure)
TIME_COLUMNS = tuple(f.name for f in FIELDS if f.is_column and f.kind is Kind.TIME)

FILTERS = {each.name: each for field in FIELDS for each in field.filters}
TIME_FILTERS = tuple(name for name, each in FILTERS.items() if each.field.kind is Kind.TIME)
DURATION_FILTERS = tuple(n for n, each in FILTERS.items() if each.field.kind is Kind.DURATION)
FACETS = {field.name: field for field in FIELDS if field.faceted}
INDEXED = tuple(field for field in FIELDS if field.indexed)
INDEXED_COLUMNS = tuple(
    dict.fromkeys(name for field in INDEXED for name in field.computed_from or [field.name])
)
"""The columns that the facet index depends on."""

# Raise this when the index changes in a way that FIELDS does not show: its triggers, its block
# size, its encoding of times, or what a derived field means.
INDEX_REVISION = 3


def index_format(fields: tuple[Field, ...]) -> str:
    """A hash of what the facet index stores. A process uses only an index of its own format."""
    indexed = sorted(
        (f.name, f.kind.name, sorted(f.computed_from), sorted(map(str, f.choices or ())))
        for f in fields
        if f.indexed
    )
    return hashlib.sha256(repr((INDEX_REVISION, indexed)).encode()).hexdigest()[:12]


INDEX_FORMAT = index_format(FIELDS)
