"""Allow and block lists, as owners type them or have them in files."""

import csv
import io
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
_SETTING = re.compile(
    r"^[ \t]*(?:(?:un)?(?:white|welcome|black|block)list_|required_|use_bayes|score |report_)",
    re.I | re.M,
)
_MESSAGE = re.compile(r"^(?:message-id|subject|received):", re.I | re.M)
_MAIL_HEADING = re.compile(r"(?<![\w.-])(?:e-?)?mail(?![\w.-]*\.)|courriel|correo", re.I)
_COMMENT = re.compile(r"(?:^|\s)#.*")


class Line(NamedTuple):
    """One entry of a list file, with its line number, or 0 if that is unknown."""

    number: int
    found: str | InputError  # a pattern, or why there is none


def patterns(typed: str) -> list[str]:
    """Return the addresses and domains in one argument, or one line of a file.

    >>> patterns("Ann <Ann+x@Example.org>; *@*.Spam.example, mailto:b@c.example")
    ['ann@example.org', 'spam.example', 'b@c.example']
    """
    return list(map(_pattern, _words(typed)))


def read(text: str, kind: str) -> Iterator[Line]:
    """Read a vCard file, a table of contacts, SpamAssassin's settings or a plain list."""
    text = "\n".join(text.splitlines())
    entries = [(n, _COMMENT.sub("", line)) for n, line in enumerate(text.split("\n"), 1)]
    if re.search(r"^BEGIN:VCARD", text, re.I | re.M):
        entries = [(0, each) for each in _VCARD_ADDRESS.findall(re.sub(r"\n[ \t]", "", text))]
    elif _SETTING.search(text):
        yield from _directives(entries, kind)
        return
    elif _MESSAGE.search(text):
        raise InputError("this is a message and no list; give its sender's address")
    for number, entry in _contacts(text) or entries:
        yield from _lines(number, entry)


def _contacts(text: str) -> list[tuple[int, str]]:
    """Return the numbered addresses in a table's columns for mail, or [] if it is no such table."""
    heading = text.partition("\n")[0]
    if "@" in heading or "#" in heading or not _MAIL_HEADING.search(heading):
        return []
    try:
        names, *rows = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=heading.count))
    except csv.Error as error:
        raise InputError(f"the table cannot be read ({error}); save it again as CSV") from error
    columns = [column for column, name in enumerate(names) if _MAIL_HEADING.search(name)]
    entries = []
    for number, row in enumerate(rows, 2):
        for column in columns:
            if column < len(row) and "@" in row[column]:
                entries.append((number, row[column].replace(":::", ",")))
    return entries or [(0, "")]  # a table without addresses must not be read as a plain list


def _words(typed: str) -> list[str]:
    """Split text into words, less the name before each bracketed address of a pasted To line."""
    words: list[str] = []
    for piece in re.split(r"(?<=>)", typed):
        before, bracket, inside = piece.rpartition("<")
        if bracket and inside.endswith(">"):
            others = re.split("[,;]", re.sub(r'"[^"]*+"', "", before))[:-1]
            for other in others:
                words += [word for word in other.split() if "." in word.strip(".")]
            words.append(inside.removesuffix(">"))
        else:
            words += re.split(r"""[\s,;"“”]+""", piece)
    return list(filter(None, words))


def _lines(number: int, entry: str) -> list[Line]:
    """Read each word of one line. Beside an address, a word that has no dot is a name."""
    words = _words(entry)
    lines = []
    for word in words:
        try:
            lines.append(Line(number, _pattern(word)))
        except InputError as error:
            is_bare = "." not in word and "@" not in word
            is_name = is_bare and ("@" in entry or bool(lines))
            if not is_name:
                lines.append(Line(number, error))
    return lines


def _directives(entries: list[tuple[int, str]], kind: str) -> list[Line]:
    """Read SpamAssassin's lines for one kind of list, such as whitelist_from.

    Other settings are passed over, and so are the lines for the other list.
    """
    lines: list[Line] = []
    for number, entry in entries:
        found = _DIRECTIVE.match(entry)
        if not found:
            continue
        is_withdrawn, colour, condition, rest = found.groups()
        its_kind = ALLOW if colour.lower() in ("white", "welcome") else BLOCK
        if its_kind != kind:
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
    """Return a word as an address or a domain in its one spelling, or raise InputError."""
    typed = word.strip().strip("'").removeprefix("mailto:")
    whole = _WHOLE_DOMAIN.match(typed)
    plain = addresses.domain(typed[whole.end() :]) if whole else addresses.address(typed)
    if not plain or re.search(r"[*?<>]|@.*@", plain) or re.fullmatch(r"[\d.-]+", plain):
        raise InputError(
            f"{word[:80]} is no address or domain; write it as ann@example.org or example.org"
        )
    if whole and not suffixes.registrable_domain(plain):
        raise InputError(
            f"{plain} is a public suffix or no full domain, so it would cover strangers; "
            "name a whole domain, such as example.co.uk"
        )
    return plain
