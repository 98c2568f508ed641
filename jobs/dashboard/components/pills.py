"""Tags as links, rendered with ``parts/pill.html``, which a host may override."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.template import Context, Template, loader
from django.utils.safestring import SafeString

from jobs.dashboard.components.markup import escaped
from jobs.dashboard.links import Link
from jobs.filters.filterset import parameter
from jobs.tags import JobTag

# A row shows up to COLLAPSE_ABOVE pills. With more, it shows SHOWN and collapses the rest.
COLLAPSE_ABOVE = 9
SHOWN = 7
# A job may have any number of tags. Only its own page shows them all.
MAX_COLLAPSED = 100


class PillRenderer:
    """Looks the template up once, for any number of pills."""

    def __init__(self) -> None:
        self._template: Template = loader.get_template("backwave/parts/pill.html").template  # type: ignore[attr-defined]

    def render(
        self, tag: JobTag, link: Link, *, active: bool = False, count: int | None = None
    ) -> SafeString:
        """Key and value are separate elements, so the label ``a=b`` cannot pass for a keyed tag."""
        if tag.key is None:
            classes, title = "label", f"label {tag.value}"
        else:
            classes, title = "keyed", f"{tag.key} = {tag.value}"
        if active:
            classes, title = f"{classes} active", f"Remove the filter on {title}"
        values = {
            "tag": tag,
            "key": tag.key and escaped(tag.key),
            "value": escaped(tag.value),
            "url": escaped(str(link)),
            "active": active,
            "count": None if count is None else f"{count:,}",
            "classes": SafeString(classes),
            "title": escaped(title),
        }
        return SafeString(self._template.render(Context(values, use_l10n=False)).strip())


def pill(tag: JobTag, link: Link, *, count: int | None = None) -> SafeString:
    return PillRenderer().render(tag, link, count=count)


@dataclass(frozen=True, slots=True)
class Overflow:
    """The tags that do not fit in a row. ``omitted`` of the ``count`` have no pill."""

    pills: SafeString
    count: int
    omitted: int


class FilterPills:
    """Pills that toggle their tag in one filter. Each distinct tag is rendered once."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._renderer = PillRenderer()
        self._rendered: dict[JobTag, SafeString] = {}

    def render(self, tags: Iterable[JobTag]) -> SafeString:
        return SafeString(" ".join([self._rendered.get(tag) or self._pill(tag) for tag in tags]))

    def render_for_row(self, tags: Iterable[JobTag]) -> tuple[SafeString, Overflow | None]:
        """Active tags first, then keyed tags, then labels."""
        ordered = list(tags)
        if self._link.pairs:
            ordered.sort(key=lambda tag: not self._is_active(tag))
        if len(ordered) <= COLLAPSE_ABOVE:
            return self.render(ordered), None
        rest = ordered[SHOWN:]
        overflow = Overflow(self.render(rest[:MAX_COLLAPSED]), len(rest), len(rest[MAX_COLLAPSED:]))
        return self.render(ordered[:SHOWN]), overflow

    def _pill(self, tag: JobTag) -> SafeString:
        link = self._link.toggle(parameter(tag))
        self._rendered[tag] = self._renderer.render(tag, link, active=self._is_active(tag))
        return self._rendered[tag]

    def _is_active(self, tag: JobTag) -> bool:
        return parameter(tag) in self._link.pairs
