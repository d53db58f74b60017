"""What a message that the owner sent adds to the address book."""

import re
from collections.abc import Container
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from spamnb.senders.facts import decoded, message_ids, raw_texts, short_hash
from spamnb.text import addresses
from spamnb.text.addresses import Named
from spamnb.text.fields import fields_of
from spamnb.text.transport import canonical

FIELDS = tuple(
    "from to cc bcc date subject message-id content-type auto-submitted precedence return-path"
    " x-autoreply x-autorespond x-autoresponder delivered-to x-original-to resent-from sender"
    " authentication-results".split()
)
MOST_RECIPIENTS = 200
_HEAD_BYTES = 1 << 18

_AUTOMATIC = {
    "auto-submitted": r"(?!no\b)",
    "precedence": "auto.reply|bulk|junk",
    "return-path": "<>",
    "content-type": "multipart/report",
    "subject": r"auto(?:matic)?[ -]?(?:reply|response):|auto:|out of office(?: autoreply)?:"
    r"|undeliverable:|(?:not )?read:",
    "from": "(?:.*<)?mailer-daemon@",
    **dict.fromkeys(("x-autoreply", "x-autorespond", "x-autoresponder"), r"(?!no\b)"),
}
_LEAVING = re.compile(
    r"\W*(?:re:\W*)?(?:please )?(?:unsubscribe\b|(?:remove(?: me)?|stop|opt.?out)\W*$)", re.I
)
# A report may go to the spammer too, so none of its recipients counts.
_REPORTED_TO = re.compile(
    r"(?:[^@]*[._+-])?(?:abuse|(?:report)?(?:spam|phish(?:ing)?))(?:[._=+-][^@]*)?@"
    r"|junk@|.*[@.]spamcop\.net$"
)
_MACHINE = re.compile(
    r"(?:[^@]*[._+-])?(?:unsub(?:scribe)?|opt-?out)(?:[._=+-][^@]*)?@|.*[@.]unsub(?:scribe)?\d*\."
    r"|(?:mailer-daemon|postmaster|(?:bounces?|leave|remove)(?:[.=+-][^@]*)?)@"
    r"|[^@]*[+-](?:bounces?|leave|remove|request)[@+]"
)
_ON_DELIVERY = ("delivered-to", "x-original-to", "authentication-results")


class SentMessage(NamedTuple):
    """What the header of a message in the Sent folder says of its author and recipients."""

    id: str  # the hash of its Message-ID, which a reply names among its parents
    time: float
    author: Named | None
    recipients: tuple[Named, ...]  # none, unless a person wrote to people
    was_delivered: bool = False
    has_travelled: bool = False  # some providers keep sent mail as it passed their server

    def is_by(self, own: Container[str]) -> bool:
        """Say whether the owner, whose addresses are `own`, wrote it.

        Received mail gets filed in Sent too, and its author must not pass for the owner.
        """
        if self.author and self.author.address in own:
            return True
        is_to_owner = any(each.address in own for each in self.recipients)
        return not (self.was_delivered or (self.has_travelled and is_to_owner))


def sent_message_of(raw: bytes) -> SentMessage | None:
    """Read a message or its head. Return None for one that was only redirected."""
    head = fields_of(canonical(raw[:_HEAD_BYTES]), FIELDS)
    fields = {name: raw_texts(head, name) for name in FIELDS if name in head}
    if "resent-from" in fields:
        return None

    def first(name: str) -> str:
        return fields.get(name, [""])[0].strip()

    def spelt(*names: str) -> list[Named]:
        """Return the addresses in these fields, with their +tags."""
        found: list[Named] = []
        for name in names:
            for field in fields.get(name, []):
                found += addresses.parsed(field, True)
        return found[:MOST_RECIPIENTS]

    subject = decoded(first("subject"))
    addressed = spelt("to", "cc", "bcc")
    named = message_ids(first("message-id"))
    is_automatic = any(
        name in fields and re.match(pattern, subject if name == "subject" else first(name), re.I)
        for name, pattern in _AUTOMATIC.items()
    )
    is_report = _LEAVING.match(subject) or any(_REPORTED_TO.match(r.address) for r in addressed)
    author = next(iter(_people(spelt("sender", "from"))), None)  # a delegate is the Sender
    delivered_to = {each.address for each in _people(spelt("delivered-to"))}
    is_own_copy = author is not None and author.address in delivered_to
    return SentMessage(
        short_hash(named[0] if named else repr(fields)),
        _time(first("date")),
        author,
        () if is_automatic or is_report else _people(addressed),
        was_delivered=any(name in fields for name in _ON_DELIVERY) and not is_own_copy,
        has_travelled="return-path" in fields,
    )


def _people(found: list[Named]) -> tuple[Named, ...]:
    """Drop the addresses of machines. Of the rest, decode the names and drop the +tags."""
    return tuple(
        Named(decoded(name), addresses.address(address) or address)
        for name, address in found
        if not _MACHINE.match(address)
    )


def _time(date: str) -> float:
    """Return a Date field in seconds since 1970, or 0 if it cannot be read."""
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(date).timestamp(), 0)
    return 0
