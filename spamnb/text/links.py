"""Links as evidence. They are only ever read as text."""

import re

from spamnb.text.words import words

MAX_LINKS = 200

# Each begins with a literal, which `re` finds many times faster than an alternative.
_IN_TEXT = re.compile(rb"://([^\s<>\"']+)"), re.compile(rb"(www\.[^\s<>\"']+)")
_QUERY = re.compile(rb"\?[^\n]*")
_SHOWN_HOST = re.compile(
    r"\s*(?:https?://(\w[\w.-]+)|(www\.[\w.-]+|\w[\w.-]+\.[a-z]{2,6})(?:/|\s*$))"
)
_TARGET_HOST = re.compile(r"\s*https?://(?:[^/?#@]*@)?([^/?#:]*)")


def extracted(text: bytes) -> tuple[bytes, list[bytes]]:
    """Return the text without its links, and the links."""
    found = []
    for pattern in _IN_TEXT:
        pieces = pattern.split(text)
        text = b" ".join(pieces[::2])
        found += pieces[1::2]
    return text, found


def link_words(links: list[bytes]) -> bytes:
    """A query often holds a secret, so only its presence is kept."""
    listed = b"\n".join([link[:300] for link in list(dict.fromkeys(links))[:MAX_LINKS]])
    listed, queries = _QUERY.subn(b"", listed)
    return words(listed) + b" ?" * queries + b" @" * (b"@" in listed)


def names_another_host(target: str, shown: str) -> bool:
    named = "." in shown and _SHOWN_HOST.match(shown.lower())
    real = named and _TARGET_HOST.match(target[:500].lower())
    return bool(named and real and _site(real[1]) != _site(named[1] or named[2]))


def _site(host: str) -> list[str]:
    labels = host.rstrip(".").split(".")
    under_country = len(labels[-1]) == 2 and labels[-2:-1] in (["co"], ["com"], ["org"], ["ac"])
    return labels[-3:] if under_country else labels[-2:]
