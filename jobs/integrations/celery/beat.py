"""Tags for beat entries. django-celery-beat keeps only a few options, ``headers`` among them."""

from typing import Any

from celery import Celery, signals

from jobs.integrations.celery.tagging import (
    CALL_OPTION,
    TAGS_HEADER,
    call_tags,
    from_wire,
    to_wire,
)


def instrument(app: Celery) -> None:
    def on_beat_init(sender: Any, **kwargs: Any) -> None:
        if sender.app is app:
            _restore_tags(app, sender.scheduler)

    signals.beat_init.connect(on_beat_init, weak=False)


def _restore_tags(app: Celery, scheduler: Any) -> None:
    """Give the scheduler again, with a header, each entry whose tags it has dropped."""
    loaded, restored = scheduler.schedule, {}
    for name, entry in app.conf.beat_schedule.items():
        if name in loaded and not {CALL_OPTION, TAGS_HEADER} & loaded[name].options.keys():
            options = dict(entry.get("options") or {})
            if tags := from_wire(options.pop(TAGS_HEADER, None)).overriding(call_tags(options)):
                options["headers"] = {**(options.get("headers") or {}), TAGS_HEADER: to_wire(tags)}
                restored[name] = {**entry, "options": options}
    if restored:
        scheduler.update_from_dict(restored)
