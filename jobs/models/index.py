"""The tables of the facet index, which ``jobs.monitor.index`` reads and writes in SQL."""

from typing import ClassVar, Self

from django.db import models

from jobs.models.base import ExactTextField, M, Manager, Model
from jobs.tags import MAX_KEY_LENGTH, MAX_VALUE_LENGTH


class _Unlisted(Manager[M]):
    """Keeps the rows out of ``dumpdata``: loaded elsewhere, they would describe other jobs."""

    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().none()


class _Derived(Model):
    objects: ClassVar[Manager[Self]] = _Unlisted()

    class Meta(Model.Meta):
        abstract = True


class IndexVersion(_Derived):
    """One row per recent fold. A process may build on its cached version while that has a row."""

    # Microseconds on the database's clock, so that no number returns after a restore or rollback.
    version = models.BigIntegerField(primary_key=True)
    # The first job id that the build has not reached. NULL once the index is ready.
    unbuilt_from = models.BigIntegerField(null=True)
    # A JSON list of the keys whose values have no bitmaps.
    identifiers = models.TextField()

    class Meta(_Derived.Meta):
        db_table = "backwave_index_version"


class IndexBitmap(_Derived):
    """The jobs in one block of ids that have one state, queue, tag and so on."""

    block = models.BigIntegerField()
    dimension = ExactTextField(max_length=16)
    key = ExactTextField(max_length=MAX_KEY_LENGTH)
    value = ExactTextField(max_length=MAX_VALUE_LENGTH)
    job_ids = models.BinaryField()
    # An emptied row stays for a while, to tell the caches.
    size = models.IntegerField()
    version = models.BigIntegerField()

    class Meta(_Derived.Meta):
        db_table = "backwave_index_bitmap"
        constraints = [
            models.UniqueConstraint(
                name="backwave_index_term", fields=["block", "dimension", "key", "value"]
            )
        ]
        indexes = [models.Index(name="backwave_index_changed", fields=["version", "id"])]


class IndexLog(_Derived):
    """Jobs that have changed since the bitmaps were written. Triggers add the rows."""

    # Separated by commas, or "*" for every job.
    job_ids = models.TextField()
    tags_removed = models.BooleanField()

    class Meta(_Derived.Meta):
        db_table = "backwave_index_log"
