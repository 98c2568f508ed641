"""Erasing tags from jobs, the index, the audit log, and whatever else holds them."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from django.db.models import Q

from jobs import db
from jobs.core.tags import JobTag, JobTagPredicate, checked_key, checked_value
from jobs.db import sql
from jobs.index.maintenance import forget_removed_tags
from jobs.models import Audit, Bulk, StoredBatch, Tag
from jobs.models.operations import dump_query, load_query
from jobs.operations import audit, moving
from jobs.operations.personal import Kind, kinds
from jobs.operations.scanning import PAGE, scan_key, value_pages
from jobs.operations.values import Actor, actor_name, checked_reason
from jobs.store import actions, settling

MARK = "[redacted]"
# A shorter value is erased from a reason only as a whole word: 42 is not in 1042.
SHORT = 6
# A confirmation copies from Bulk to Audit, so in this order a copy made meanwhile is erased too.
MODELS_WITH_REASONS: tuple[type[Bulk | Audit], ...] = (Bulk, Audit)


@dataclass(frozen=True, slots=True, repr=False)
class TagsToErase:
    """The tags to erase: of one key (``None`` for labels), one value, the personal ones or all."""

    key: str | None
    value: str | None = None
    looks_like: frozenset[Kind] = frozenset()

    def __post_init__(self) -> None:
        if self.key is not None:
            checked_key(self.key)
        if self.value is not None:
            checked_value(self.value)

    @classmethod
    def personal(cls, key: str | None) -> "TagsToErase":
        """What a scan reports: long ids that pass a card's check by chance are not erased."""
        found = {finding.kind for finding in scan_key(cls(key).key)}
        return cls(key, looks_like=frozenset({Kind.EMAIL, Kind.PHONE} | found))

    def covers(self, tag: JobTag | JobTagPredicate) -> bool:
        if tag.key != self.key or tag.value is None or self.value not in (None, tag.value):
            return False
        return not self.looks_like or bool(self.looks_like & kinds(tag.key, tag.value))

    @property
    def hides_key(self) -> bool:
        """Whether the key is itself the personal data."""
        return bool(self.key and kinds(None, self.key))

    def __str__(self) -> str:
        which = (
            "one value" if self.value else "personal values" if self.looks_like else "all values"
        )
        if self.key is None:
            return f"{which} among the labels"
        return f"{which} of the key “{MARK if self.hides_key else self.key}”"


@dataclass(frozen=True, slots=True)
class Redaction:
    tags: int
    audit_entries: int
    views_and_alerts: int = 0
    """Their messages count too. A preview leaves this out."""


class TagHolder(NamedTuple):
    """A feature that stores tags apart from their jobs."""

    erase: Callable[["Eraser"], int]
    """Returns how many views, alerts and messages that changed."""
    texts: Callable[[], Iterable[str]] = tuple
    """Those in which someone may have written a tag's value."""
    predicates: Callable[[], Iterable[JobTagPredicate]] = tuple


holders: list[TagHolder] = []


def preview_redaction(target: TagsToErase) -> Redaction:
    eraser = Eraser(target, "")
    tags = sum(jobs for page in _values(target) for jobs in page.values())
    return Redaction(tags, sum(1 for _ in eraser.changes(Audit)))


def redact_tags(target: TagsToErase, *, actor: Actor, reason: str = "") -> Redaction:
    """Erase in committed batches. After an interruption, the same call finishes the work."""
    sql.require_no_scope()
    name, reason = actor_name(actor), checked_reason(reason)
    # The log comes first: once the tags are gone, nothing says which words to look for in it.
    eraser = Eraser(target, reason)
    with db.writing():
        entry = audit.add_entry(
            "redact_tags", name, reason=eraser.text(reason), detail=f"Erased {target}."
        )
    rewritten = {}
    for model in MODELS_WITH_REASONS:
        rewritten[model] = 0
        for id, columns in eraser.changes(model):
            with db.writing_batch():
                rewritten[model] += model.objects.filter(id=id).update(**columns)
    in_alerts = sum(holder.erase(eraser) for holder in holders)
    _remove_from_batches(target)
    tags = 0
    for values in _values(target):
        while removed := _remove_batch(target, list(values), entry):
            tags += removed
    forget_removed_tags()
    # Again, for what a check has stored while some jobs still had the tags.
    in_alerts += sum(holder.erase(eraser) for holder in holders)
    return Redaction(tags, rewritten[Audit], in_alerts)


def _values(target: TagsToErase) -> Iterator[dict[str, int]]:
    """Pages of the stored values that the target covers, with their numbers of jobs."""
    if target.value is None:
        pages: Iterable[Iterable[tuple[str, int, int]]] = value_pages(target.key)
    else:
        jobs = Tag.objects.filter(key=target.key, value=target.value).count()
        pages = [[(target.value, jobs, 0)]]
    for page in pages:
        yield {value: jobs for value, jobs, _ in page if target.covers(JobTag(target.key, value))}


def _remove_from_batches(target: TagsToErase) -> None:
    """Or their follow-ups and callbacks would bring the tags back."""

    def clean(holder: dict[str, Any]) -> bool:
        before = holder.get("tags", [])
        if removed := [pair for pair in before if target.covers(JobTag(*pair))]:
            holder["tags"] = [pair for pair in before if pair not in removed]
        return bool(removed)

    def cleaned(row: Any) -> bool:
        return sum(map(clean, (row, *row["callbacks"].values()))) > 0

    rows, last = StoredBatch.objects.order_by("id").values("id", "tags", "callbacks"), 0
    while page := list(rows.filter(id__gt=last)[:PAGE]):
        last = page[-1]["id"]
        if ids := [row["id"] for row in page if cleaned(row)]:
            with db.writing_batch():
                for row in filter(cleaned, rows.filter(id__in=settling.lock(ids))):
                    StoredBatch.objects.filter(id=row["id"]).update(**row)


def _remove_batch(target: TagsToErase, values: list[str], entry: Audit) -> int:
    with db.writing_batch():
        some = Tag.objects.filter(key=target.key, value__in=values)[: moving.SIZE]
        # All of a job's values go at once, so that the entry counts the job once. The key is left
        # to covers(), or SQLite would read the whole key's index for each batch.
        of_these_jobs = Tag.objects.filter(job_id__in=list(some.values_list("job_id", flat=True)))
        rows = of_these_jobs.values_list("id", "job_id", "key", "value")
        erased = {id: job for id, job, key, value in rows if target.covers(JobTag(key, value))}
        if erased:
            actions.remove_tags(erased)
            audit.extend_entry(entry, sorted(set(erased.values())))
    return len(erased)


class Eraser:
    """Rewrites stored filters and reasons. It keeps only the values that some reason mentions."""

    def __init__(self, target: TagsToErase, own_reason: str) -> None:
        self.target = target
        reasons = {own_reason, *(text for holder in holders for text in holder.texts())}
        saved = (each for holder in holders for each in holder.predicates())
        filtered = {str(each.value) for each in saved if target.covers(each)}
        for _, reason, stored in chain.from_iterable(map(_rows, MODELS_WITH_REASONS)):
            reasons.add(reason)
            query = load_query(stored)
            predicates = query.predicates if query else ()
            filtered |= {str(each.value) for each in predicates if target.covers(each)}
        written = "\0".join(reasons).casefold()
        key = [target.key] if target.key and target.hides_key else []
        values = chain(key, filtered, chain.from_iterable(_values(target))) if written else ()
        # A reason may hold a pasted link to the filtered list.
        forms = (form for v in values for form in {v, quote(v, safe=""), quote_plus(v)})
        mentioned = {form for form in forms if form.casefold() in written and form.strip()}
        words = [
            re.escape(word)
            if len(word) >= SHORT
            else rf"(?<![0-9a-z]){re.escape(word)}(?![0-9a-z])"
            for word in sorted(mentioned | {MARK}, key=len, reverse=True)
        ]
        self.pattern = re.compile("|".join(words), re.IGNORECASE)

    def text(self, reason: str) -> str:
        return self.pattern.sub(MARK, reason)

    def changes(self, model: type[Bulk | Audit]) -> Iterator[tuple[int, dict[str, Any]]]:
        for id, reason, stored in _rows(model):
            columns: dict[str, Any] = {}
            if (clean := self.text(reason)) != reason:
                columns["reason"] = clean
            if query := load_query(stored):
                erased = replace(
                    query,
                    tag_predicates=[*map(self.predicate, query.tag_predicates)],
                    excluded_tags=[*map(self.predicate, query.excluded_tags)],
                )
                if erased != query:
                    columns["query"] = dump_query(erased)
            if columns:
                yield id, columns

    def predicate(self, predicate: JobTagPredicate) -> JobTagPredicate:
        """A marked predicate stays, so that the entry does not read as a wider action."""
        if self.target.covers(predicate):
            predicate = replace(predicate, value=MARK)
        if self.target.hides_key and predicate.key == self.target.key:
            predicate = replace(predicate, key=MARK)
        return predicate


def _rows(model: type[Bulk | Audit]) -> Iterator[tuple[int, str, dict[str, Any] | None]]:
    rows = model.objects.filter(Q(query__isnull=False) | ~Q(reason="")).order_by("id")
    last = 0
    while page := list(rows.filter(id__gt=last).values_list("id", "reason", "query")[:PAGE]):
        yield from page
        last = page[-1][0]
