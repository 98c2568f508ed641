"""The part of a redaction that erases tags from views, alerts and their messages."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from urllib.parse import parse_qsl

from django.db.models import F

from jobs import db
from jobs.alerts.content import Change, Content
from jobs.conf import MAX_NAME_LENGTH
from jobs.core.tags import JobTag, JobTagPredicate
from jobs.filters.filterset import NOT, Pair, is_tag_parameter, opposite, parameter, predicate
from jobs.filters.saved import encode
from jobs.models import Alert, AlertMessage, AlertState, Audit, SavedView
from jobs.operations.redaction import Eraser

EraseTag = Callable[[JobTagPredicate], JobTagPredicate]
EraseText = Callable[[str], str]

_NAMED: tuple[type[SavedView | Alert], ...] = (SavedView, Alert)
_NAMING_ACTIONS = (
    *("save_view", "rename_view", "delete_view"),
    *("save_alert", "silence_alert", "unsilence_alert", "delete_alert"),
)


def written_names() -> Iterator[str]:
    """The texts in which someone may have written a tag's value."""
    for model in _NAMED:
        for name, filter in model.objects.values_list("name", "filter"):
            yield from (name, filter)
    yield from AlertMessage.objects.values_list("alert", flat=True).distinct()
    yield from Audit.objects.filter(action__in=_NAMING_ACTIONS).values_list("detail", flat=True)


def saved_predicates() -> Iterator[JobTagPredicate]:
    for model in _NAMED:
        for filter in model.objects.values_list("filter", flat=True):
            yield from (predicate(pair) for pair in parse_qsl(filter) if is_tag_parameter(pair[0]))


def erase_from_alerts(general: Eraser) -> int:
    """Returns how many views, alerts and messages changed."""
    eraser = _AlertEraser(general.predicate, general.text)
    with db.writing():
        # A check that is under way has read the tags already, and must not store them.
        Alert.objects.update(version=F("version") + 1)
        changed = sum(eraser.named(row) for model in _NAMED for row in model.objects.all())
        for entry in Audit.objects.filter(action__in=_NAMING_ACTIONS):
            # After the name come the rule's own numbers, which may equal a short value.
            names, quote, rest = entry.detail.rpartition("”")
            if (erased := general.text(names)) != names:
                Audit.objects.filter(id=entry.id).update(detail=erased + quote + rest)
    last = 0
    while page := list(AlertMessage.objects.filter(id__gt=last).order_by("id")[:100]):
        with db.writing_batch():
            changed += sum(map(eraser.message, page))
        last = page[-1].id
    return changed


class _AlertEraser:
    def __init__(self, erase_tag: EraseTag, erase_text: EraseText) -> None:
        self._erase_tag = erase_tag
        self._erase_text = erase_text

    def named(self, row: SavedView | Alert) -> bool:
        rows = type(row).objects.all()
        columns = {"filter": self._filter(row.filter), "name": self._name(row.name)}
        if columns["name"] != row.name and rows.filter(name=columns["name"]).exists():
            columns["name"] = f"{columns['name'][:70]} ({row.id})"
        is_changed = False
        if isinstance(row, Alert) and row.per:
            columns["per"] = self._key(row.per)
            states = AlertState.objects.filter(alert=row.id)
            gone = [s.id for s in states if self._tag(JobTag(row.per, s.value)).value != s.value]
            is_changed = bool(states.filter(id__in=gone).delete()[0])
        if any(getattr(row, name) != value for name, value in columns.items()):
            is_changed = bool(rows.filter(id=row.id).update(**columns))
        return is_changed

    def message(self, row: AlertMessage) -> bool:
        content = Content.load(row.content)
        if not (rule := content.rule):
            return False

        def erased(change: Change) -> Change:
            value = self._tag(JobTag(rule.per, change.value)).value if rule.per else change.value
            suspects = [replace(each, tag=self._tag(each.tag)) for each in change.suspects]
            return replace(change, value=value, suspects=suspects)

        per = rule.per and self._key(rule.per)
        clean = replace(rule, filter=self._filter(rule.filter), per=per)
        new = replace(content, rule=clean, changes=list(map(erased, content.changes)))
        if (new, name := self._name(row.alert)) == (content, row.alert):
            return False
        return bool(AlertMessage.objects.filter(id=row.id).update(content=new.dump(), alert=name))

    def _name(self, name: str) -> str:
        return self._erase_text(name)[:MAX_NAME_LENGTH]

    def _key(self, key: str) -> str:
        return self._erase_tag(JobTagPredicate.has_key(key)).key or key

    def _tag(self, tag: JobTag) -> JobTag:
        erased = self._erase_tag(JobTagPredicate.has_tag(tag))
        return JobTag(erased.key, erased.value or tag.value)

    def _filter(self, text: str) -> str:
        return encode(map(self._pair, parse_qsl(text)))

    def _pair(self, pair: Pair) -> Pair:
        if pair[0] in ("search", "by"):
            return pair[0], self._erase_text(pair[1])
        if not is_tag_parameter(pair[0]):
            return pair
        erased = parameter(self._erase_tag(predicate(pair)))
        return opposite(erased) if pair[0].startswith(NOT) else erased
