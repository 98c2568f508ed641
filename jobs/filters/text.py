"""Text as people type or paste it into a filter."""

# Pasted text often brings zero-width characters along, which str.strip() leaves.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_PADDING = _SPACES + "\u200b\u200e\u200f\u2060\ufeff"


def trimmed(text: str) -> str:
    return text.strip(_PADDING)
