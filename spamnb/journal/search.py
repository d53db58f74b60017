"""Match what an owner types against names, addresses and subjects, as they read them. No I/O."""

import re
import unicodedata
from contextlib import suppress

from spamnb.text import addresses

_MOST_WORDS = 8
_MOST_CHARS = 400
_ACCENTS = re.compile("[\u0300-\u036f]")
_PUNYCODE = re.compile(r"\bxn--([a-z0-9-]{1,59})\b")


def folded(text: str) -> str:
    """Return one spelling of a text, whatever its case, its accents and its domains' encoding.

    >>> folded("ÉMILE Strauß <e@xn--bcher-kva.example>")
    'emile strauss <e@bucher.example>'
    """
    text = readable_domains(text.lower())
    if text.isascii():
        return text
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).casefold()


def readable_domains(text: str) -> str:
    """Write the international domains in a text in their own letters."""
    return _PUNYCODE.sub(_decoded, text) if "xn--" in text else text


def _decoded(label: re.Match[str]) -> str:
    with suppress(UnicodeError):
        if (letters := label[1].encode().decode("punycode")).isprintable():
            return letters
    return label[0]


def terms(search: str) -> list[set[str]]:
    """Return the spellings of each word of a search. A match holds one spelling of every word.

    >>> sorted(terms("Bob+shop@a.example")[0])
    ['bob+shop@a.example', 'bob@a.example']
    """
    words = search[:_MOST_CHARS].split()[:_MOST_WORDS]
    return [{folded(word), folded(_without_tag(word))} for word in words]


def _without_tag(word: str) -> str:
    """Spell an address, or the start of one, as the address book does."""
    return addresses.address(word) or re.sub(r"(?<=.)\+[^@]*@", "@", word)


def matches(wanted: list[set[str]], text: str) -> bool:
    text = folded(text)
    return all(any(spelling in text for spelling in word) for word in wanted)
