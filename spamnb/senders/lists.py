"""Allow and block lists, as owners type them or have them in files."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.senders import ALLOW, BLOCK
from spamnb.text import addresses, suffixes

_DIRECTIVE = re.compile(r"\s*(un)?(white|welcome|black|block)list_(\w+)\s(.*)", re.I)
_WHOLE_DOMAIN = re.compile(r"(?:\*?@)?(?:\*?\.)?(?=[^@]*$)")
_VCARD_ADDRESS = re.compile(
    r'^(?:[\w-]+\.)?EMAIL(?:;(?:"[^"\n]*"|[^:"\n])*)?:(?:mailto:)?(.*)', re.I | re.M
)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_BIG_PROVIDERS = re.compile(
    r"(?:gmail|googlemail|outlook|hotmail|live|msn|yahoo|ymail|aol|icloud|me|mac|gmx|web|mail|yandex"
    r"|proton|protonmail|pm|fastmail|zoho|qq|163|126|naver|orange|t-online|comcast|libero)"
    r"\.(?:com?\.)?[a-z]{2,3}"
)


class Line(NamedTuple):
    number: int
    found: str | InputError  # a pattern, or why there is none


def patterns(typed: str) -> list[str]:
    """Return the addresses and domains in one argument, or one line of a file.

    >>> patterns("Ann <Ann+x@Example.org>; *@*.Spam.example, mailto:b@c.example")
    ['ann@example.org', 'spam.example', 'b@c.example']
    """
    if "<" in typed and "@" in typed.rpartition("<")[2]:
        rest = typed.rpartition(">")[2]
        return [*map(_pattern, re.findall(r"<([^<>]*)>", typed)), *patterns(rest)]
    return [_pattern(word) for word in re.split(r"""[\s,;"“”]+""", typed) if word]


def is_big_provider(pattern: str) -> bool:
    return bool(_BIG_PROVIDERS.fullmatch(pattern))


def read(text: str, kind: str) -> Iterator[Line]:
    """Read a vCard file, SpamAssassin's settings or a plain list, going by its content."""
    text = "\n".join(text.splitlines())
    if re.search(r"^BEGIN:VCARD", text, re.I | re.M):
        entries = [(0, each) for each in _VCARD_ADDRESS.findall(re.sub(r"\n[ \t]", "", text))]
    else:
        entries = [(n, _COMMENT.sub("", line)) for n, line in enumerate(text.split("\n"), 1)]
        if any(_DIRECTIVE.match(line) for _, line in entries):
            yield from _directives(entries, kind)
            return
    for number, entry in entries:
        yield from _lines(number, entry)


def _lines(number: int, entry: str) -> list[Line]:
    try:
        return [Line(number, pattern) for pattern in patterns(entry)]
    except InputError as error:
        # A row of a table of contacts has names and numbers beside its addresses.
        cells = [cell for cell in re.split(r'[\s,;"]+', entry) if cell]
        beside = [cell for cell in cells if "@" in cell] if len(cells) > 1 else []
        return [line for cell in beside for line in _lines(number, cell)] or [Line(number, error)]


def _directives(entries: list[tuple[int, str]], kind: str) -> list[Line]:
    """Other settings are passed over, and so are the lines for the other list."""
    lines: list[Line] = []
    for number, entry in entries:
        if not (found := _DIRECTIVE.match(entry)):
            continue
        is_withdrawn, colour, condition, rest = found.groups()
        if (ALLOW if colour.lower() in ("white", "welcome") else BLOCK) != kind:
            continue
        own = [line for word in rest.split() for line in _lines(number, word)]
        if condition.lower() != "from":
            lines.append(Line(number, InputError(f"only {colour}list_from is understood")))
        elif is_withdrawn:
            withdrawn = {line.found for line in own}
            lines = [line for line in lines if line.found not in withdrawn]
        else:
            lines += own
    return lines


def _pattern(word: str) -> str:
    typed = word.strip().strip("'").removeprefix("mailto:")
    whole = _WHOLE_DOMAIN.match(typed)
    plain = addresses.domain(typed[whole.end() :]) if whole else addresses.address(typed)
    if not plain or re.search(r"[*?]|@.*@", plain) or re.fullmatch(r"[\d.-]+", plain):
        raise InputError(
            f"{word[:80]} is no address or domain; write it as ann@example.org or example.org"
        )
    if whole and not suffixes.site_of(plain):
        raise InputError(
            f"{plain} is a public suffix or no full domain, so it would cover strangers; "
            "name a whole domain, such as example.co.uk"
        )
    return plain
