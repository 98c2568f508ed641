"""Text as people type or paste it into a filter."""

# Pasted text often brings zero-width characters along, which str.strip() leaves.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_PADDING = _SPACES + "\u200b\u200e\u200f\u2060\ufeff"
_MARKS = str.maketrans("\r\n\t", "␍↵⇥")


def trimmed(text: str) -> str:
    return text.strip(_PADDING)


def visible(text: str) -> str:
    """With a mark for each line break and tab, and for padding, which a page would not show."""
    inner = trimmed(text)
    start = text.index(inner) if inner else len(text)
    ends = (
        "".join(c if c in "\r\n\t" else "␣" for c in part)
        for part in (text[:start], text[start + len(inner) :])
    )
    return inner.join(ends).translate(_MARKS)
