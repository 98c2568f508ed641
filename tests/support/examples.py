"""How many examples a property test gets. The profile ``quick`` gives a quarter of ``full``."""

import math

from hypothesis import HealthCheck, settings

FULL = 200


def load_profile(*, quick):
    settings.register_profile(
        "full",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=FULL,
        suppress_health_check=list(HealthCheck),
    )
    settings.register_profile("quick", settings.get_profile("full"), max_examples=FULL // 4)
    settings.load_profile("quick" if quick else "full")


def examples(full, **others):
    """Settings for a test with costly examples: ``full`` of them, or the quick profile's share."""
    return settings(max_examples=math.ceil(full * settings().max_examples / FULL), **others)
