"""What has changed since a release, what its manual promised, and what the changelog lists."""

import re
from dataclasses import dataclass

from tests.releases.signatures import REQUIRED

INTERNAL_PAGES = {"architecture.md", "contributing.md", "development.md", "performance.md"}


@dataclass(frozen=True)
class Change:
    name: str
    """As the changelog must write it: ``monitor.get_job``, ``JobSnapshot.tick``, ``--queues``."""
    what: str
    part: str = ""
    """The parameter that has changed, if the name is a function's."""

    def breaks(self, manual):
        """Whether the manual has the name. An async twin is documented with its function."""
        owner, _, word = self.name.rpartition(".")
        if word == "__init__":
            return f"{owner}(" in manual
        spellings = {word, word.removeprefix("a")} if owner == "monitor" else {word}
        return any(_has(manual, f"{spelling} {self.part}") for spelling in spellings)


def read_manual(checkout):
    """The code spans and blocks of a release's pages for users."""
    pages = [checkout / "README.md", *checkout.glob("docs/*.md")]
    text = "\n".join(page.read_text() for page in pages if page.name not in INTERNAL_PAGES)
    return "\n".join(code for _, code in re.findall(r"(```|`)(.+?)\1", text, re.DOTALL))


def listed_since(version, changelog):
    """The code spans in the first column of later releases' tables of breaks."""
    later, _ = changelog.split(f"\n## {version}\n")
    cells = re.findall(r"^\|([^|]*)\|", later, re.MULTILINE)
    return set(re.findall(r"`(.+?)`", " ".join(cells)))


def changed_names(then, now):
    """Between two results of ``interface.describe``."""
    for name, parts in then.items():
        if name.startswith("jobs."):
            # Old records list methods too, which the signatures cover.
            if name not in now and not name.split(".")[-2][0].isupper():
                yield Change(name.removeprefix("jobs."), "is gone")
        elif name not in now:
            yield Change(name, "is gone")
        else:
            yield from (
                Change(_route(p), f"is gone from {name}") for p in parts if p not in now[name]
            )


def changed_signatures(then, now):
    """Between two results of ``signatures.describe``. A type that is gone counts once."""
    for owner, old in then["attributes"].items():
        if (new := now["attributes"].get(owner)) is None:
            yield Change(owner, "is gone")
            continue
        for lost in (each for each in old if each not in new):
            is_base_class = lost.startswith("<")
            yield Change(owner if is_base_class else f"{owner}.{lost}", f"has lost {lost}")
    for name, old in then["parameters"].items():
        if name in now["parameters"]:
            yield from _changed_calls(name.removeprefix("jobs."), old, now["parameters"][name])
    for key, old in then["values"].items():
        new = now["values"].get(key, "gone")
        if new != old and not (key.endswith(" requires") and new == "[]"):
            yield Change(_value_name(key, old), f"({key}) was {old} and is {new}")


def _changed_calls(name, old, new):
    for part, (position, default) in old.items():
        if part not in new:
            yield Change(name, "has lost a parameter", part)
        elif position not in (None, new[part][0]):
            yield Change(name, "has moved a parameter", part)
        elif default not in (REQUIRED, new[part][1]):
            yield Change(name, f"had the default {default}, and has {new[part][1]}", part)
    for part in new.keys() - old.keys():
        if new[part][1] == REQUIRED:
            yield Change(name, f"newly requires {part}")


def _value_name(key, value):
    match key.split():
        case ["setting", name]:
            return name.upper()
        case ["url", _]:
            return _route(value)
        case ["permission", name]:
            return name
        case [_enum_member]:
            return value
        case [*command, "requires"]:
            return " ".join(command)
        case [*_, option]:
            return "--" + option.replace("_", "-")


def _route(text):
    """``jobs/<int:id>/`` as the manual writes it."""
    return re.sub(r"<\w+:", "<", text)


def _has(manual, name):
    """Whether it has each word of the name, anywhere."""
    return all(re.search(rf"(?<![\w-]){re.escape(w)}(?![\w-])", manual) for w in name.split())
