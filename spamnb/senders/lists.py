"""Allow and block lists, as owners have them in files. No I/O."""

import csv
import io
import re
from collections.abc import Callable
from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.senders import ALLOW, BLOCK, RECIPIENT, patterns

_DIRECTIVE = re.compile(r"\s*(un)?(white|welcome|black|block)list_(\w+)\s(.*)", re.I)
_VCARD_ADDRESS = re.compile(r'^(?:[\w-]+\.)?EMAIL(?:;(?:"[^"\n]*"|[^:"\n])*)?:(.*)', re.I | re.M)
_SETTING = re.compile(
    r"^[ \t]*(?:(?:un)?(?:white|welcome|black|block)list_|required_|use_bayes|score |report_)",
    re.I | re.M,
)
_MESSAGE = re.compile(r"^(?:message-id|subject|received):", re.I | re.M)
_MAIL_HEADING = re.compile(
    r"(?<![\w.-])(?:e-?)?mail(?![\w.-]*\.)"
    r"|\b(?:courriel|correo|messagerie|posta|e-post|poczta)\b(?![\w-]*\.\w)|почт|メール|邮件|메일",
    re.I,
)
_NAME_HEADING = re.compile(r"name|\bnom\b|nombre|label|type|typ\b|表示名|显示", re.I)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_WORD = re.compile(r"[^\s@]++\s++@\S*+|\S++")  # an address that a space has split stays one
_MOST_TITLE_LINES = 10

Numbered = list[tuple[int, str]]  # texts with their line numbers, or with 0 if that is unknown


class ListFile(NamedTuple):
    entries: list[str]
    skipped: Numbered  # what has no place on a list, and why


def read(text: str, kind: str) -> ListFile:
    """Read a vCard file, a table of contacts, SpamAssassin's settings or a plain list.

    A plain list holds only entries, so one that is wrong refuses it whole, by an InputError.
    """
    lines = text.splitlines()
    text = "\n".join(lines)
    uncommented = [(number, _COMMENT.sub("", line)) for number, line in enumerate(lines, 1)]
    if re.search(r"^BEGIN:VCARD", text, re.I | re.M):
        unfolded = re.sub(r"\n[ \t]", "", text)
        return _addresses([(0, each) for each in _VCARD_ADDRESS.findall(unfolded)], kind)
    if _SETTING.search(text):
        return _directives(uncommented, kind)
    if _MESSAGE.search(text):
        raise InputError("this is a message and no list; give its sender's address")
    if (cells := _mail_cells(lines)) is not None:
        return _addresses(cells, kind)
    found = _parsed(uncommented, kind, patterns.parse_row)
    for number, problem in found.skipped:
        raise InputError(f"line {number}: {problem}")
    return found


def _parsed(
    texts: Numbered, kind: str, parse: Callable[[str, str], list[str]] = patterns.parse
) -> ListFile:
    found = ListFile([], [])
    for number, text in texts:
        try:
            found.entries.extend(parse(text, kind))
        except InputError as error:
            found.skipped.append((number, str(error)))
    return found


def _addresses(texts: Numbered, kind: str) -> ListFile:
    """Read the addresses of contacts. A domain there is somebody's slip, and no wish."""
    entries, skipped = _parsed(texts, kind)
    skipped += [(0, f"{each} is no address") for each in entries if "@" not in each]
    return ListFile([each for each in entries if "@" in each], skipped)


def _mail_cells(lines: list[str]) -> Numbered | None:
    """Return the cells in a table's columns for mail, or None if it is no table of contacts.

    Its heading is the last line about mail above the first address: a title may stand before it.
    """
    above = []
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        if "@" in line:
            break
        if _MAIL_HEADING.search(line) and not line.startswith("#"):
            above.append(number)
    if not above:
        return None
    start = above[-1]
    delimiter = max(",;\t|", key=lines[start].count)
    try:
        names, *rows = csv.reader(io.StringIO("\n".join(lines[start:])), delimiter=delimiter)
    except csv.Error as error:
        raise InputError(f"the table cannot be read ({error}); save it again as CSV") from error
    columns = [
        column
        for column, name in enumerate(names)
        if _MAIL_HEADING.search(name) and not _NAME_HEADING.search(name)
    ]
    return [
        (number, row[column].replace(":::", ","))  # Google's mark between two addresses
        for number, row in enumerate(rows, start + 2)
        for column in columns
        if column < len(row) and re.search("[@.]", row[column])
    ]


def _directives(lines: Numbered, kind: str) -> ListFile:
    """Read SpamAssassin's lines for one kind of list, such as whitelist_from.

    Other settings are passed over, and so are the lines for the other list.
    """
    found = ListFile([], [])
    for number, line in lines:
        directive = _DIRECTIVE.match(line)
        if not directive:
            continue
        is_withdrawn, colour, condition, rest = directive.groups()
        if kind != (ALLOW if colour.lower() in ("white", "welcome") else BLOCK):
            continue
        prefix = {"from": "", "to": RECIPIENT}.get(condition.lower())
        if prefix is None:
            found.skipped.append((number, f"{colour}list_{condition} has no equal here"))
            continue
        own = _parsed([(number, prefix + word) for word in _WORD.findall(rest)], kind)
        found.skipped.extend(own.skipped)
        if is_withdrawn:
            found.entries[:] = [each for each in found.entries if each not in own.entries]
        else:
            found.entries.extend(own.entries)
    return found
