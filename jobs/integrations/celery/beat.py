"""Tags for beat entries. django-celery-beat keeps only a few options, ``headers`` among them."""

from typing import Any

from jobs.integrations.celery.context import installed_apps
from jobs.integrations.celery.tagging import (
    CALL_OPTION,
    TAGS_HEADER,
    call_tags,
    from_wire,
    to_wire,
)


def restore_tags(sender: Any, **kwargs: Any) -> None:
    """Give the scheduler again, with a header, each entry whose tags it has dropped."""
    if sender.app not in installed_apps:
        return
    app, scheduler = sender.app, sender.scheduler
    loaded, restored = scheduler.schedule, {}
    for name, entry in app.conf.beat_schedule.items():
        if name in loaded and not {CALL_OPTION, TAGS_HEADER} & loaded[name].options.keys():
            options = dict(entry.get("options") or {})
            if tags := from_wire(options.pop(TAGS_HEADER, None)).overriding(call_tags(options)):
                options["headers"] = {**(options.get("headers") or {}), TAGS_HEADER: to_wire(tags)}
                restored[name] = {**entry, "options": options}
    if restored:
        scheduler.update_from_dict(restored)
