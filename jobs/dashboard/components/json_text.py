"""JSON values as a person reads and types them."""

import json
from collections import Counter
from typing import Any


def pretty(value: object) -> str:
    """Empty for ``None``."""
    if value is None:
        return ""
    return (
        json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace").decode()
    )


def parse(text: str) -> Any:
    """Raises ``ValueError``, with a sentence for the person who typed the text."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        what = error.msg.removesuffix(" at").removesuffix(" starting")
        raise ValueError(f"Line {error.lineno}, column {error.colno}: {what}.") from None
    except RecursionError:
        raise ValueError("It is nested too deeply.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"The key {pretty(key[:100])} appears more than once in one object.")
    return found
