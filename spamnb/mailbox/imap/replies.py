"""Read a server's replies, and write the arguments of commands. No I/O.

IMAPClient's parser takes a name such as `Bills[old` for the start of a section, and one odd line
costs it the whole reply. So LIST and STATUS are read here, a line at a time. So are the usual FETCH
lines, which come by the thousand, as that parser goes a byte at a time.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from imapclient.datetime_util import parse_to_datetime
from imapclient.response_parser import parse_fetch_response

Attributes = dict[bytes, Any]  # of one message, from FETCH

_LISTED = re.compile(rb'\(([^)]*)\) +(?:NIL|"\\?(.)"|(\S)) (.+)', re.I | re.S)
_STATUS = re.compile(rb"(.+?) *\(([^()]*)\)\s*", re.S)
_QUOTED = re.compile(rb'"((?:[^"\\]|\\.)*)"(?: +\(.*\))?\s*', re.S)  # extended data may follow
_USUAL_FETCH = re.compile(
    rb"""\d+\ \( (?:\ ? (?:
        UID\ (?P<uid>\d+) | RFC822\.SIZE\ (?P<size>\d+) | FLAGS\ \((?P<flags>[^()"]*)\)
        | INTERNALDATE\ "(?P<date>\d\d-\w{3}-\d{4}\ [\d:]{8}\ [+-]\d{4})" | MODSEQ\ \(\d+\)
    ))* (?:\ (?P<section>BODY\[[^]]*])\ \{\d+})? \)""",
    re.VERBOSE,
)
_KEYWORDS_WITH_BRACKET = re.compile(rb"(?<=FLAGS \()[^)\[]*\[[^)]*")


class Reply(NamedTuple):
    """All that a server said in answer to one command."""

    is_ok: bool
    text: str
    untagged: dict[str, list[Any]]  # imaplib's lines, by kind. A response code is a kind too.

    def numbers(self, kind: str) -> list[int]:
        """Return the numbers in the last line of a kind, such as EXISTS."""
        line = self.untagged.get(kind, [None])[-1]
        return list(map(int, re.findall(rb"\d{1,20}", line))) if isinstance(line, bytes) else []


class Status(NamedTuple):
    """What changes when a folder does. A number that the server withholds is 0."""

    validity: int
    next_uid: int
    count: int  # type: ignore[assignment]
    modseq: int  # it alone changes with flags


class Listed(NamedTuple):
    folder: str
    separator: str
    attributes: set[str]  # in lower case


def selected_status(reply: Reply, *, has_modseqs: bool) -> Status | None:
    """Read the answer to a SELECT. Yahoo gives a modseq, but cannot be asked what came since."""
    kinds = ["UIDVALIDITY", "UIDNEXT", "EXISTS", *(["HIGHESTMODSEQ"] if has_modseqs else [])]
    return _status({kind: numbers[0] for kind in kinds if (numbers := reply.numbers(kind))})


def statuses(reply: Reply) -> dict[str, Status]:
    """Read STATUS lines. One that makes no sense is left out.

    >>> statuses(Reply(True, "", {"STATUS": [b"a b[c (MESSAGES 2 UIDVALIDITY 7)", b"what?"]}))
    {'a b[c': Status(validity=7, next_uid=0, count=2, modseq=0)}
    """
    found = {}
    for line in _joined(reply.untagged.get("STATUS", [])):
        if parts := _STATUS.fullmatch(line):
            pairs = re.findall(rb"([A-Z]+) +(\d{1,20})", parts[2].upper())
            if status := _status({kind.decode(): int(number) for kind, number in pairs}):
                found[_name(parts[1])] = status
    return found


def listed(reply: Reply) -> Iterator[Listed | str]:
    r"""Read LIST lines. One that makes no sense is given as text.

    >>> list(listed(Reply(True, "", {"LIST": [b'(\\Junk) "/" a\tb', b"what?"]})))
    [Listed(folder='a\tb', separator='/', attributes={'\\junk'}), 'what?']
    """
    for line in _joined(reply.untagged.get("LIST", [])):
        if parts := _LISTED.fullmatch(line):
            separator = text_of(parts[2] or parts[3] or b"")
            yield Listed(_name(parts[4]), separator, set(text_of(parts[1]).lower().split()))
        else:
            yield text_of(line)


def fetched(reply: Reply) -> dict[int, Attributes]:
    """Read FETCH lines, by UID. The parser may raise anything.

    News of another client's flags has no UID, and would pass for that of another message.
    """
    found: dict[int, Attributes] = {}
    for parts in _responses(reply.untagged.get("FETCH", [])):
        said = _usual_attributes(parts)
        if not said:
            [said] = parse_fetch_response(list(map(_unbracketed, parts)), False, False).values()
        if b"UID" in said:
            found.setdefault(said[b"UID"], {}).update(said)
    return found


def searched(reply: Reply) -> list[int]:
    lines = filter(None, reply.untagged.get("SEARCH", []))
    return [int(uid) for line in lines for uid in line.partition(b"(")[0].split()]


def text_of(word: bytes | int | str | None) -> str:
    """Return a parsed word as text. The parser takes 2024 for a number, and NIL for None."""
    if word is None:
        return "NIL"
    return word.decode(errors="surrogateescape") if isinstance(word, bytes) else str(word)


def quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def uid_set(uids: Iterable[int]) -> str:
    """Write UIDs as an IMAP sequence set.

    >>> uid_set([7, 1, 2, 3])
    '1:3,7'
    """
    runs: list[list[int]] = []  # the first and last UID of each
    for uid in sorted(set(uids)):
        if runs and runs[-1][-1] == uid - 1:
            runs[-1][-1] = uid
        else:
            runs.append([uid, uid])
    return ",".join(f"{first}:{last}" if first < last else str(first) for first, last in runs)


def _status(said: dict[str, int]) -> Status | None:
    count = said.get("EXISTS", said.get("MESSAGES"))
    if count is None or "UIDVALIDITY" not in said:
        return None
    return Status(said["UIDVALIDITY"], said.get("UIDNEXT", 0), count, said.get("HIGHESTMODSEQ", 0))


def _name(word: bytes) -> str:
    """Read a folder's name, quoted or not. INBOX may come in any case."""
    if inside := _QUOTED.fullmatch(word):
        word = re.sub(rb'\\(["\\])', rb"\1", inside[1])
    return "INBOX" if word.upper() == b"INBOX" else text_of(word)


def _responses(lines: list[Any]) -> Iterator[list[Any]]:
    """Group imaplib's lines by response: a tuple for each literal, and then the bytes after it."""
    parts = []
    for line in lines:
        parts.append(line)
        if not isinstance(line, tuple):
            if parts[0]:
                yield parts
            parts = []


def _joined(lines: list[Any]) -> Iterator[bytes]:
    """Yield each response as one line, with its literals as quoted strings."""
    for *literals, end in _responses(lines):
        line = b""
        for before, literal in literals:
            line += before.rpartition(b"{")[0] + b'"%b"' % re.sub(rb'["\\]', rb"\\\g<0>", literal)
        yield line + end


def _usual_attributes(parts: list[Any]) -> Attributes | None:
    r"""Read a FETCH response as IMAPClient would, if it has only the items that we mostly ask for.

    >>> _usual_attributes([(b"3 (UID 7 FLAGS (\\Seen a) BODY[] {2}", b"hi"), b")"])
    {b'UID': 7, b'FLAGS': (b'\\Seen', b'a'), b'BODY[]': b'hi'}
    """
    *literals, end = parts
    start, literal = literals[0] if literals else (b"", None)
    usual = _USUAL_FETCH.fullmatch(start + end)
    if not (usual and usual["uid"]) or len(literals) > 1:
        return None
    said: Attributes = {b"UID": int(usual["uid"])}
    if usual["flags"] is not None:
        said[b"FLAGS"] = tuple(usual["flags"].split())
    if usual["size"]:
        said[b"RFC822.SIZE"] = int(usual["size"])
    if usual["date"]:
        with suppress(ValueError):
            said[b"INTERNALDATE"] = parse_to_datetime(usual["date"], normalise=False)
    if usual["section"]:
        said[usual["section"]] = literal
    return said


def _unbracketed(part: Any) -> Any:
    """Take "[" out of a FETCH's keywords, where it is allowed, but would derail the parser."""
    if isinstance(part, tuple):
        return _unbracketed(part[0]), part[1]
    return _KEYWORDS_WITH_BRACKET.sub(lambda words: words[0].replace(b"[", b"_"), part)
