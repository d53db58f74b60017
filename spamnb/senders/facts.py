"""What a message's header says of who sent it. None of it enters a bag.

Fields are read raw, because an encoded word in a name can spell an address.
"""

import hashlib
import json
import re
import unicodedata
from typing import NamedTuple, Self

from spamnb.senders import authresults, build
from spamnb.senders.origins import origin_of
from spamnb.senders.signs import Sign, Signs
from spamnb.text import addresses
from spamnb.text.fields import Fields, text_of
from spamnb.text.memo import memo
from spamnb.text.tokenizer import Outline
from spamnb.text.words import plain, words

MAX_FROM_CHARS = 1000
_MOST_SENDERS = 10
_MOST_FIELDS = 10
_MOST_PARENTS = 10

_ACCENTS = re.compile("[\u0300-\u036f]")
_ROLES = frozenset(
    "admin billing care customer desk help info sales service services support team".split()
)
FIELDS = ("from", "references", "in-reply-to", "authentication-results", "dkim-signature")
_MESSAGE_ID = re.compile(r"<([^<>\s]{1,250})>")


class Facts(NamedTuple):
    """Who a message says it is from, what it answers, and what servers made of that."""

    senders: tuple[str, ...] = ()  # every address in From. One that is unreadable is "".
    name: str = ""  # the first one's, decoded
    parents: tuple[str, ...] = ()  # hashes of the Message-IDs that it answers
    results: tuple[authresults.AuthResult, ...] = ()  # topmost first
    origin: str = ""  # the sender behind a lone address: see origins.py
    signs: Signs = ()  # in how it is built

    @property
    def sender(self) -> str:
        """The one address in From, or "".

        Only a lone address can be taken at its word: DMARC does not judge several.
        """
        return self.senders[0] if len(self.senders) == 1 else ""

    @property
    def dmarc_server(self) -> str:
        return authresults.dmarc_server(self.results)

    def has_failed(self, trusted: str | None) -> bool:
        """Say whether the trusted server's DMARC result goes against the sender.

        A pass for some other domain does: it means that the server and we read From differently.
        """
        result = authresults.believed(self.results, trusted)
        if not result:
            return False
        if result.dmarc == "fail":
            return True
        can_compare = self.sender and result.domain and result.domain.isascii()
        if result.dmarc == "pass" and can_compare:
            return result.domain not in addresses.domains_of(self.sender)
        return False

    def pack(self) -> str:
        return json.dumps(self)

    @classmethod
    def unpack(cls, packed: str) -> Self:
        senders, name, parents, results, *newer = json.loads(packed)
        origin, signs = newer or ("", ())  # format 2 has neither
        results = tuple(map(authresults.AuthResult._make, results))
        return cls(tuple(senders), name, tuple(parents), results, origin, tuple(map(Sign, signs)))


def facts_of(fields: Fields, outline: Outline) -> Facts:
    """Read the facts from a message's raw fields, which must include FIELDS."""
    froms = raw_texts(fields, "from")
    named = [each for field in froms[:2] for each in addresses.parsed(field[-MAX_FROM_CHARS:])]
    senders = dict.fromkeys(each.address for each in named[:_MOST_SENDERS])
    if len(froms) > 1 or len(named) > _MOST_SENDERS or sum(map(len, froms)) > MAX_FROM_CHARS:
        senders[""] = None  # stands for those that may have gone unread
    answered = " ".join(raw_texts(fields, "references") + raw_texts(fields, "in-reply-to"))
    parent_ids = dict.fromkeys(message_ids(answered)[-_MOST_PARENTS:])
    results = [
        authresults.parsed(field, is_topmost=number == 0)
        for number, field in enumerate(raw_texts(fields, "authentication-results"))
    ]
    name = decoded(named[0].name) if named else ""
    facts = Facts(tuple(senders), name, tuple(map(short_hash, parent_ids)), tuple(results))
    signs = build.signs_of(name, facts.sender, fields, outline)
    return facts._replace(origin=origin_of(facts.sender), signs=signs)


def raw_texts(fields: Fields, name: str) -> list[str]:
    """Return the first few values of a field as text, with encoded words left as they are."""
    return [value.decode(errors="replace") for value in fields.get(name, [])[:_MOST_FIELDS]]


def message_ids(field: str) -> list[str]:
    return _MESSAGE_ID.findall(field)


def decoded(name: str) -> str:
    """Return the start of a name or a subject, with its encoded words decoded."""
    return text_of(name[:200].encode()) if "=?" in name else name[:200]


@memo(1 << 15)
def folded_name(name: str) -> str:
    """Return one spelling for a full name, whatever its order, case or look-alike letters.

    A single word, or a role such as "Customer Service", is nobody's own.

    >>> folded_name("LEE, Аnn"), folded_name("Ann")
    ('ann lee', '')
    """
    if not name.isascii():
        name = _ACCENTS.sub("", unicodedata.normalize("NFD", name))
    parts = sorted(words(plain(name, [])).decode(errors="replace").split())
    return " ".join(parts) if len(parts) > 1 and _ROLES.isdisjoint(parts) else ""


@memo(1 << 15)
def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
