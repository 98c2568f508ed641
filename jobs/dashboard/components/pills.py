"""Tags as links, rendered with ``parts/pill.html``, which a host may override."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from django.template import Context, Template, loader
from django.utils.html import escape
from django.utils.safestring import SafeString

from jobs.core.tags import JobTag
from jobs.dashboard.links import Link, encode_pair
from jobs.filters.filterset import parameter
from jobs.filters.text import visible
from jobs.monitor.triage.top_tags import TagCount

# A row shows up to COLLAPSE_ABOVE pills. With more, it shows SHOWN and collapses the rest.
COLLAPSE_ABOVE = 9
SHOWN = 7
# A job may have any number of tags. Only its own page shows them all.
MAX_COLLAPSED = 100


class PillRenderer:
    def __init__(self) -> None:
        template = loader.get_template("backwave/parts/pill.html").template  # type: ignore[attr-defined]
        self._template: Template = template
        # One context serves every pill: setting it up costs as much as rendering one.
        self._context = Context(use_l10n=False)
        self._context.template = self._template
        self._values = self._context.push()

    def render(
        self, tag: JobTag, link: Link, *, active: bool = False, count: int | None = None
    ) -> SafeString:
        """Key and value are separate elements, so the label ``a=b`` cannot pass for a keyed tag."""
        key, value = tag.key and escape(visible(tag.key)), escape(visible(tag.value))
        if key is None:
            classes, title = "label", f"label {value}"
        else:
            classes, title = "keyed", f"{key} = {value}"
        if active:
            classes, title = f"{classes} active", f"Remove the filter on {title}"
        values = {
            "tag": tag,
            "key": key,
            "value": value,
            "url": escape(link),
            "parameter": SafeString(encode_pair(parameter(tag))),
            "active": active,
            "count": None if count is None else f"{count:,}",
            "classes": SafeString(classes),
            "title": SafeString(title),
        }
        self._values.clear()
        self._values.update(values)
        return SafeString(self._template.render(self._context).strip())

    def render_counted(self, tags: Iterable[TagCount], jobs: Link) -> SafeString:
        """Each with its count, as a link to those of ``jobs`` that have it."""
        pills = (self.render(t.tag, jobs.add(t.tag), count=t.count) for t in tags)
        return SafeString(" ".join(pills))


def pill(tag: JobTag, link: Link) -> SafeString:
    return PillRenderer().render(tag, link)


@dataclass(frozen=True, slots=True)
class Overflow:
    """The tags that do not fit in a row. ``omitted`` of the ``count`` have no pill."""

    pills: SafeString
    count: int
    omitted: int


class FilterPills:
    """Pills that toggle their tag in one filter."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._renderer = PillRenderer()
        # The rows of a page share most of their tags.
        self._once_each = cache(self._pill)

    def render(self, tags: Iterable[JobTag]) -> SafeString:
        return SafeString(" ".join(map(self._once_each, tags)))

    def render_for_row(self, tags: Iterable[JobTag]) -> tuple[SafeString, Overflow | None]:
        """Active tags first, then keyed tags, then labels."""
        ordered = sorted(tags, key=lambda tag: not self._is_active(tag))
        if len(ordered) <= COLLAPSE_ABOVE:
            return self.render(ordered), None
        rest = ordered[SHOWN:]
        overflow = Overflow(self.render(rest[:MAX_COLLAPSED]), len(rest), len(rest[MAX_COLLAPSED:]))
        return self.render(ordered[:SHOWN]), overflow

    def _pill(self, tag: JobTag) -> SafeString:
        link = self._link.toggle(parameter(tag))
        return self._renderer.render(tag, link, active=self._is_active(tag))

    def _is_active(self, tag: JobTag) -> bool:
        return parameter(tag) in self._link.pairs
