"""What a message's header says of who sent it. None of it enters a bag.

Fields are read raw, because an encoded word in a name can spell an address.
"""

import hashlib
import json
import re
from typing import NamedTuple, Self

from spamnb.text import addresses, authresults, mime
from spamnb.text.words import plain, words

MAX_FROM_CHARS, MAX_FIELD_CHARS = 2000, 16_000
_MOST_FIELDS, _MOST_PARENTS = 50, 10

_FIELDS = re.compile(
    rb"\n(from|in-reply-to|references|authentication-results)[ \t]*+:(.*+(?:\n[ \t].*+)*+)", re.I
)
_MESSAGE_ID = re.compile(r"<([^<>\s]{1,250})>")


class Facts(NamedTuple):
    senders: tuple[str, ...] = ()  # every address in From. One that is unreadable is "".
    name: str = ""  # the first one's, decoded
    parents: tuple[str, ...] = ()  # digests of the Message-IDs that it answers
    results: tuple[authresults.Result, ...] = ()  # topmost first

    @property
    def sender(self) -> str:
        """Only a lone address can be taken at its word: DMARC does not judge several."""
        return self.senders[0] if len(self.senders) == 1 else ""

    @property
    def topmost_server(self) -> str:
        return self.results[0].server if self.results else ""

    def has_failed(self, trusted: str | None) -> bool:
        """A pass for some other domain means that the server and we read From differently."""
        if not (result := authresults.believed(self.results, trusted)):
            return False
        is_ours = not result.domain.isascii() or result.domain in (
            "",
            *addresses.domains_of(self.sender),
        )
        return result.dmarc == "fail" or bool(
            result.dmarc == "pass" and self.sender and not is_ours
        )

    def pack(self) -> str:
        return json.dumps(self)

    @classmethod
    def unpack(cls, packed: str) -> Self:
        senders, name, parents, results = json.loads(packed)
        return cls(
            tuple(senders), name, tuple(parents), tuple(map(authresults.Result._make, results))
        )


def facts_of(message: bytes) -> Facts:
    """Read a canonical message, or its head."""
    fields = fields_of(message, _FIELDS)
    froms = fields.get("from", [])
    named = [each for field in froms for each in addresses.parsed(field[:MAX_FROM_CHARS])]
    senders = dict.fromkeys(each.address for each in named)
    if len(froms) > 1 or sum(map(len, froms)) > MAX_FROM_CHARS:
        senders[""] = None
    answered = " ".join(fields.get("references", []) + fields.get("in-reply-to", []))
    results = enumerate(fields.get("authentication-results", []))
    return Facts(
        tuple(senders),
        decoded(named[0].name) if named else "",
        tuple(map(digest, dict.fromkeys(message_ids(answered)[-_MOST_PARENTS:]))),
        tuple(authresults.parsed(field, is_topmost=not number) for number, field in results),
    )


def fields_of(message: bytes, pattern: re.Pattern[bytes]) -> dict[str, list[str]]:
    """Return the unfolded fields that `pattern` finds, by their names in lower case."""
    end = 0 if message.startswith(b"\n") else message.find(b"\n\n")
    fields: dict[str, list[str]] = {}
    for name, value in pattern.findall(b"\n" + (message if end < 0 else message[:end])):
        if len(values := fields.setdefault(name.lower().decode(), [])) < _MOST_FIELDS:
            values.append(value[:MAX_FIELD_CHARS].replace(b"\n", b"").decode(errors="replace"))
    return fields


def message_ids(field: str) -> list[str]:
    return _MESSAGE_ID.findall(field)


def decoded(name: str) -> str:
    return mime.decoded_field(name[:200]) if "=?" in name else name[:200]


def folded_name(name: str) -> str:
    """One spelling for a full name, whatever its order, case or look-alike letters.

    A single word, such as "Support" or "Ann", is nobody's own.

    >>> folded_name("LEE, Аnn"), folded_name("Ann")
    ('ann lee', '')
    """
    parts = sorted(words(plain(name, [])).decode(errors="replace").split())
    return " ".join(parts) if len(parts) > 1 else ""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
