"""Tag values and the predicates that match them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any, ClassVar

from jobs.errors import InvalidTag

MAX_KEY_LENGTH = 100
MAX_VALUE_LENGTH = 500

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def checked_text(text: object, what: str, limit: int, error: type[ValueError] = InvalidTag) -> str:
    """Return ``text`` as a plain string that both databases store unchanged.

    Messages leave the text out: it may be something private that was passed by mistake.
    """
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a string, not {type(text).__name__}.")
    if not text:
        raise error(f"{what} cannot be empty.")
    if len(text) > limit:
        raise error(f"{what} has {len(text):,} characters; the limit is {limit}.")
    if _UNSTORABLE.search(text):
        raise error(f"{what} cannot hold NUL or a lone surrogate.")
    # A subclass, such as an enum member or a SafeString, would print or escape differently.
    return str.__str__(text)


def checked_key(key: object) -> str:
    return checked_text(key, "A tag's key", MAX_KEY_LENGTH)


def checked_value(value: object) -> str:
    return checked_text(value, "A tag's value", MAX_VALUE_LENGTH)


@dataclass(frozen=True, slots=True)
class JobTag:
    """A label (``key`` is ``None``) or a keyed tag."""

    key: str | None
    value: str

    def __post_init__(self) -> None:
        if self.key is not None:
            object.__setattr__(self, "key", checked_key(self.key))
        object.__setattr__(self, "value", checked_value(self.value))

    @classmethod
    def label(cls, value: str) -> "JobTag":
        return cls(None, value)

    @classmethod
    def keyed(cls, key: str, value: str) -> "JobTag":
        # The constructor would check the key a second time, which would slow every enqueue.
        tag = object.__new__(cls)
        object.__setattr__(tag, "key", checked_key(key))
        object.__setattr__(tag, "value", checked_value(value))
        return tag

    @property
    def is_label(self) -> bool:
        return self.key is None


GivenTags = Iterable[JobTag] | Mapping[str, str | Iterable[str]]
"""Tags, or a dict from each key to its value or values."""


class JobTags(Set[JobTag]):
    """An immutable set of tags. It iterates keyed tags first, then labels, by code point."""

    __slots__ = ("_tags",)

    EMPTY: ClassVar["JobTags"]

    def __init__(self, tags: GivenTags = ()) -> None:
        if type(tags) is JobTags:
            self._tags: frozenset[JobTag] = tags._tags
            return
        # Lists are the usual case, and checks against abstract classes are slow.
        if type(tags) is not list:
            if isinstance(tags, Mapping):
                tags = [JobTag.keyed(key, v) for key in tags for v in _values(tags[key])]
            elif isinstance(tags, str | JobTag) or not isinstance(tags, Iterable):
                raise _tags_type_error(tags)
        self._tags = frozenset(tags)
        for tag in self._tags:
            if not isinstance(tag, JobTag):
                raise _tags_type_error(tag)

    @classmethod
    def of_labels(cls, labels: Iterable[str]) -> "JobTags":
        if isinstance(labels, str | bytes | Mapping) or not isinstance(labels, Iterable):
            raise TypeError(
                f'labels takes a list of strings, such as ["billing"], not {type(labels).__name__}.'
            )
        return cls(JobTag.label(label) for label in labels)

    def _union_unchecked(self, *checked: Iterable[JobTag]) -> "JobTags":
        """Union without the constructor's type checks, which would slow every enqueue."""
        result = object.__new__(JobTags)
        result._tags = self._tags.union(*checked)
        return result

    def with_label(self, value: str) -> "JobTags":
        return self._union_unchecked([JobTag.label(value)])

    def with_tag(self, key: str, value: str) -> "JobTags":
        return self._union_unchecked([JobTag.keyed(key, value)])

    def union(self, *others: GivenTags) -> "JobTags":
        return self._union_unchecked(*[JobTags(other)._tags for other in others])

    def overriding(self, weaker: "JobTags") -> "JobTags":
        """These tags, plus the labels of ``weaker`` and those of its keys that these lack."""
        if not weaker:
            return self
        taken = {tag.key for tag in self._tags if not tag.is_label}
        return self.union(tag for tag in weaker._tags if tag.key not in taken)

    def __or__(self, other: Set[JobTag]) -> "JobTags":  # type: ignore[override]
        return self.union(other)

    def __contains__(self, tag: object) -> bool:
        return tag in self._tags

    def __iter__(self) -> Iterator[JobTag]:
        return iter(sorted(self._tags, key=lambda tag: (tag.key is None, tag.key or "", tag.value)))

    def __len__(self) -> int:
        return len(self._tags)

    def __hash__(self) -> int:
        return hash(self._tags)

    def __repr__(self) -> str:
        return f"JobTags({list(self)!r})"


JobTags.EMPTY = JobTags()


def _values(given: Any) -> Iterable[Any]:
    return given if isinstance(given, list | tuple | Set) else [given]


def _tags_type_error(found: Any) -> TypeError:
    return TypeError(
        f"Expected a dict or a collection of JobTag, found {type(found).__name__}. "
        'Write tags={"tenant": "42"}, and labels=["priority"].'
    )


@dataclass(frozen=True, slots=True)
class JobTagPredicate:
    """Matches a label (no key), a keyed tag (both parts) or any value of a key (no value)."""

    key: str | None
    value: str | None

    def __post_init__(self) -> None:
        if self.key is not None:
            object.__setattr__(self, "key", checked_key(self.key))
        if self.value is not None or self.key is None:
            object.__setattr__(self, "value", checked_value(self.value))

    @classmethod
    def has_label(cls, value: str) -> "JobTagPredicate":
        return cls(None, value)

    @classmethod
    def has_key_value(cls, key: str, value: str) -> "JobTagPredicate":
        return cls(checked_key(key), checked_value(value))

    @classmethod
    def has_key(cls, key: str) -> "JobTagPredicate":
        return cls(checked_key(key), None)

    @classmethod
    def has_tag(cls, tag: JobTag) -> "JobTagPredicate":
        return cls(tag.key, tag.value)

    def matches(self, tag: JobTag) -> bool:
        return tag.key == self.key and self.value in (None, tag.value)
