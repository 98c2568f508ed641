"""What all models share: the jobs' database, deferred private columns and exact text."""

from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Exists, OuterRef
from django.db.models.expressions import RawSQL

from jobs import db
from jobs.core.scope import current_scopes, scope_digest
from jobs.db import sql

# This cannot be a system check, because our checks load only if the app is installed.
if not apps.is_installed("jobs"):
    raise ImproperlyConfigured('Add "jobs" to INSTALLED_APPS.')

M = TypeVar("M", bound=models.Model)
_Set = TypeVar("_Set", contravariant=True)
_Get = TypeVar("_Get", covariant=True)

if TYPE_CHECKING:
    _CharField = models.CharField
    _DateTimeField = models.DateTimeField
else:

    class _CharField(models.CharField, Generic[_Set, _Get]):
        """Only the stubs make Django's fields generic."""

    class _DateTimeField(models.DateTimeField, Generic[_Set, _Get]):
        """Likewise."""


class ExactTextField(_CharField[_Set, _Get]):
    """Text that compares and sorts by code point, as SQLite's always does."""

    def db_parameters(self, connection: BaseDatabaseWrapper) -> dict[str, str | None]:
        parameters = super().db_parameters(connection)
        if connection.vendor == "postgresql":
            parameters["collation"] = "C"
        return parameters


class DueTimeField(_DateTimeField[_Set, _Get]):
    """A time that the application chose. Old rows hold some that Python cannot load."""

    def select_format(self, compiler: Any, column: str, params: Any) -> tuple[str, Any]:
        readable = sql.readable_time(column)
        return readable, tuple(params) * readable.count(column)

    def deconstruct(self) -> Any:
        """The column is an ordinary one, so migrations need not know this class."""
        name, _, args, options = super().deconstruct()
        return name, "django.db.models.DateTimeField", args, options


class Manager(models.Manager[M]):
    """Uses the jobs' database, and loads a private (``_name``) column only when asked for it.

    Inside a scope it has only the rows of that scope, or refuses.
    """

    def get_queryset(self) -> models.QuerySet[M]:
        fields = self.model._meta.concrete_fields
        private = [field.name for field in fields if field.name.startswith("_")]
        rows = super().get_queryset().using(self._db or db.alias()).defer(*private)
        if not (scopes := current_scopes()):
            return rows
        if issubclass(self.model, MadeInScope):
            return rows.filter(scope=scope_digest())
        if not (column := getattr(self.model, "job_column", None) or ""):
            sql.require_no_scope()
        every_tag: models.QuerySet[Any] = models.QuerySet(apps.get_model("backwave", "Tag"))
        tags = every_tag.filter(job_id=OuterRef(column))
        conditions = (RawSQL(*sql.is_tag_of(scope), models.BooleanField()) for scope in scopes)
        return rows.filter(*(Exists(tags.filter(each)) for each in conditions))


class Model(models.Model):
    objects: ClassVar[Manager[Self]] = Manager()
    job_column: ClassVar[str | None] = None
    """If each row belongs to a job: the column with its id, by which a scope limits the rows."""

    class Meta:
        abstract = True
        base_manager_name = "objects"
        default_permissions: ClassVar[tuple[str, ...]] = ()


class MadeInScope(Model):
    """Inside a scope, only the rows that were made inside the same one exist."""

    scope = ExactTextField(max_length=32, null=True, default=scope_digest)

    class Meta(Model.Meta):
        abstract = True
