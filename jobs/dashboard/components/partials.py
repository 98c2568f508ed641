"""Parts of a page that stay the same from one request to the next, rendered once."""

from collections.abc import Hashable
from functools import lru_cache

from django.template import Context, Template
from django.utils import timezone
from django.utils.safestring import SafeString

from jobs.dashboard.links import url_settings


def cached_include(context: Context, name: str, **values: Hashable) -> SafeString:
    """Like ``{% include ... only %}``. The template may use only these values, links and times."""
    assert context.template
    template = context.template.engine.get_template(name)
    site = (*url_settings(), timezone.get_current_timezone())
    return _render(template, tuple(values.items()), site)


@lru_cache(maxsize=256)
def _render(
    template: Template, values: tuple[tuple[str, Hashable], ...], site: object
) -> SafeString:
    return template.render(Context(dict(values), use_l10n=False))
