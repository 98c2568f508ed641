import enum

import pytest
from django.utils.safestring import mark_safe

from jobs import InvalidTag, JobQuery, JobTag, JobTagPredicate, JobTags

pytestmark = pytest.mark.database_independent


def test_structure_tells_a_label_from_a_keyed_tag():
    label, keyed = JobTag.label("env=prod"), JobTag.keyed("env", "prod")
    assert (label.key, label.value, label.is_label) == (None, "env=prod", True)
    assert (keyed.key, keyed.value, keyed.is_label) == ("env", "prod", False)
    assert len(JobTags([label, keyed])) == 2


def test_tags_are_an_immutable_set():
    one = JobTags.EMPTY.with_tag("tenant", "42")
    more = one.with_tag("tenant", "42").with_tag("tenant", "43").with_label("a")
    assert (len(JobTags.EMPTY), len(one), len(more)) == (0, 1, 3)
    assert JobTag.keyed("tenant", "43") in more
    assert one | more == more == one.union(more)
    assert hash(more) == hash(JobTags(reversed(list(more))))


@pytest.mark.parametrize("wrong", [42, None, b"x", ["x"], 1.5])
def test_only_strings_make_tags(wrong):
    for build in (
        lambda: JobTag.label(wrong),
        lambda: JobTag.keyed("k", wrong),
        lambda: JobTag.keyed(wrong, "v"),
        lambda: JobTagPredicate.has_label(wrong),
        lambda: JobTagPredicate.has_key(wrong),
        lambda: JobTagPredicate.has_key_value("k", wrong),
    ):
        with pytest.raises(TypeError, match="must be a string"):
            build()


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("", "v", "empty"),
        ("k", "", "empty"),
        ("k", "a\0", "NUL"),
        ("\ud800", "v", "surrogate"),
        ("k" * 101, "v", "limit is 100"),
        ("k", "😀" * 501, "limit is 500"),
    ],
    ids=range(6),
)
def test_an_invalid_tag_names_its_fault(key, value, cause):
    with pytest.raises(InvalidTag, match=cause) as caught:
        JobTag.keyed(key, value)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("wrong", ["billing", ["billing"]])
def test_text_is_not_a_set_of_tags(wrong):
    with pytest.raises(TypeError, match="labels="):
        JobTags(wrong)


def test_string_subclasses_become_plain_text():
    class Region(str, enum.Enum):  # noqa: UP042
        EU = "eu"

    for value in (Region.EU, mark_safe("eu")):
        assert type(JobTag.label(value).value) is str
        assert JobTag.label(value).value == "eu"


def test_a_query_counts_a_repeated_predicate_once_and_takes_at_most_20():
    same = [JobTagPredicate.has_label("a")] * 30
    assert len(JobQuery(tag_predicates=same).tag_predicates) == 1
    with pytest.raises(ValueError, match="at most 20"):
        JobQuery(tag_predicates=[JobTagPredicate.has_label(str(n)) for n in range(21)])
