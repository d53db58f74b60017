"""What a message's header says of who sent it. None of it enters a bag.

Fields are read raw, because an encoded word in a name can spell an address.
"""

import hashlib
import json
import re
import unicodedata
from typing import NamedTuple, Self

from spamnb.senders import authresults, build, origins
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
_MOST_RECIPIENTS = 10
_MOST_BOUNCE_BYTES = 100_000

_ACCENTS = re.compile("[\u0300-\u036f]")
_ROLES = frozenset(
    "admin billing care customer desk help info sales service services support team".split()
)
_RECIPIENT_FIELDS = ("delivered-to", "x-original-to", "envelope-to", "to", "cc")
FIELDS = (
    *("from", "references", "in-reply-to", "authentication-results", "dkim-signature"),
    *_RECIPIENT_FIELDS,
    *origins.FIELDS,
)
_RETURNED_ID = re.compile(rb"\nMessage-ID:\s{0,9}<([^<>\s]{1,250})>", re.I)
_MESSAGE_ID = re.compile(r"<([^<>\s]{1,250})>")


class Facts(NamedTuple):
    """Who a message says it is from, what it answers, and what servers made of that."""

    senders: tuple[str, ...] = ()  # every address in From. One that is unreadable is "".
    name: str = ""  # the first one's, decoded
    parents: tuple[str, ...] = ()  # hashes of the Message-IDs that it answers
    results: tuple[authresults.AuthResult, ...] = ()  # topmost first
    # See origins.py. Mail with several addresses in From has neither: DMARC does not judge it.
    sender: str = ""
    origin: str = ""
    signs: Signs = ()  # in how it is built
    recipients: tuple[str, ...] = ()  # with their tags
    list_id: str = ""  # a hash of its List-Id
    returned: str = ""  # of a bounce, a hash of the Message-ID of the mail that it reports on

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

    def was_forwarded(self, trusted: str | None) -> bool:
        """Say whether the trusted server saw a sound chain of forwarders, which breaks DMARC."""
        return authresults.passed_arc(self.results, trusted)

    def pack(self) -> str:
        return json.dumps(self)

    @classmethod
    def unpack(cls, packed: str) -> Self:
        senders, name, parents, results, *newer = json.loads(packed)
        results = tuple(authresults.AuthResult(*each) for each in results)
        facts = cls(tuple(senders), name, tuple(parents), results, *newer)
        if not newer and len(senders) == 1:  # format 2
            facts = facts._replace(sender=senders[0], origin=origins.origin_of(senders[0]))
        signs = tuple(map(Sign, facts.signs))
        return facts._replace(signs=signs, recipients=tuple(facts.recipients))


def facts_of(fields: Fields, outline: Outline, raw: bytes = b"") -> Facts:
    """Read the facts from a message's raw fields, which must include FIELDS, and its body."""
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
    address = next(iter(senders)) if len(senders) == 1 else ""
    sender = origins.sender_of(name, address, fields)
    recipients = dict.fromkeys(origins.addresses_in(fields, *_RECIPIENT_FIELDS))
    return Facts(
        senders=tuple(senders),
        name=name,
        parents=tuple(map(short_hash, parent_ids)),
        results=tuple(results),
        sender=sender,
        origin=origins.origin_of(sender),
        signs=build.signs_of(name, address, fields, outline),
        recipients=tuple(recipients)[:_MOST_RECIPIENTS],
        list_id=short_hash(raw_texts(fields, "list-id")[0]) if "list-id" in fields else "",
        returned=_returned_id(raw) if origins.is_bounce(address, fields) else "",
    )


def _returned_id(bounce: bytes) -> str:
    """Return a hash of the first Message-ID in a bounce's body, or ""."""
    _, _, body = bounce[:_MOST_BOUNCE_BYTES].replace(b"\r", b"").partition(b"\n\n")
    found = _RETURNED_ID.search(body)
    return short_hash(found[1].decode(errors="replace")) if found else ""


def raw_texts(fields: Fields, name: str) -> list[str]:
    """Return the first few values of a field as text, with encoded words left as they are."""
    return [value.decode(errors="replace") for value in fields.get(name, [])[:_MOST_FIELDS]]


def message_ids(field: str) -> list[str]:
    return _MESSAGE_ID.findall(field)


def decoded(name: str) -> str:
    """Return the start of a name or a subject, with its encoded words decoded."""
    return text_of(name[:200].encode()) if "=?" in name else name[:200]


def folded_name(name: str) -> str:
    """Return one spelling for a full name, whatever its order, case or look-alike letters.

    A single word, or a role such as "Customer Service", is nobody's own.

    >>> folded_name("LEE, Аnn"), folded_name("Ann")
    ('ann lee', '')
    """
    parts = name_words(name)
    return " ".join(parts) if len(parts) > 1 and _ROLES.isdisjoint(parts) else ""


@memo(1 << 15)
def name_words(name: str) -> list[str]:
    """Return the words of a name in plain letters and in alphabetical order, less a remark."""
    name = name.partition(" (")[0]
    if not name.isascii():
        name = _ACCENTS.sub("", unicodedata.normalize("NFD", name))
    return sorted(words(plain(name, [])).decode(errors="replace").split())


@memo(1 << 15)
def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
