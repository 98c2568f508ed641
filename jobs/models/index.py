"""The tables of the facet index, which ``jobs.index`` reads and writes in SQL."""

from typing import ClassVar, Self

from django.db import models

from jobs.core.tags import MAX_KEY_LENGTH, MAX_VALUE_LENGTH
from jobs.models.base import ExactTextField, M, Manager, Model


class _EmptyManager(Manager[M]):
    """Keeps the rows out of ``dumpdata``: loaded elsewhere, they would describe other jobs."""

    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().none()


class _IndexModel(Model):
    objects: ClassVar[Manager[Self]] = _EmptyManager()

    class Meta(Model.Meta):
        abstract = True


class IndexVersion(_IndexModel):
    """One row per recent fold. A process can update its cached version while that has a row."""

    # The database's time in microseconds, so that no number is reused after a restore or rollback.
    version = models.BigIntegerField(primary_key=True)
    # The first job id that the build has not reached. NULL once the index is ready.
    unbuilt_from = models.BigIntegerField(null=True)
    # The blocks before this one store their tags by segment. NULL in old rows.
    merged_below = models.BigIntegerField(null=True)
    # A JSON list of the keys whose values have no bitmaps.
    identifiers = models.TextField()
    # The INDEX_FORMAT of the process that wrote this version. NULL in old rows.
    format = ExactTextField(max_length=16, null=True)

    class Meta(_IndexModel.Meta):
        db_table = "backwave_index_version"


class IndexBitmap(_IndexModel):
    """The jobs in one block of ids, or one segment, that have one state, queue, tag and so on."""

    block = models.BigIntegerField()
    dimension = ExactTextField(max_length=16)
    key = ExactTextField(max_length=MAX_KEY_LENGTH)
    value = ExactTextField(max_length=MAX_VALUE_LENGTH)
    job_ids = models.BinaryField()
    # How many jobs. A row of size zero is kept for a while, so that caches see the removal.
    size = models.IntegerField()
    version = models.BigIntegerField()

    class Meta(_IndexModel.Meta):
        db_table = "backwave_index_bitmap"
        constraints = [
            models.UniqueConstraint(
                name="backwave_index_term", fields=["block", "dimension", "key", "value"]
            )
        ]
        indexes = [
            models.Index(name="backwave_index_changed", fields=["version", "id"]),
            models.Index(
                name="backwave_index_group", fields=["dimension", "key", "value", "block"]
            ),
        ]


class IndexLog(_IndexModel):
    """Jobs that have changed since the bitmaps were written. Triggers add the rows."""

    # Separated by commas, or "*" for every job.
    job_ids = models.TextField()
    tags_removed = models.BooleanField()
    # If so, a JSON list of the keys that those tags had, with "" for labels. NULL for any key.
    removed_keys = models.TextField(null=True)

    class Meta(_IndexModel.Meta):
        db_table = "backwave_index_log"
