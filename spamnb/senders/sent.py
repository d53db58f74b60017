"""What a message that the owner sent adds to the address book."""

import re
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from spamnb.text import addresses
from spamnb.text.addresses import Named
from spamnb.text.sender import decoded, digest, fields_of, message_ids
from spamnb.text.transport import canonical

FIELDS = (
    "from to cc bcc date subject message-id content-type auto-submitted precedence return-path"
    " x-autoreply x-autorespond x-autoresponder delivered-to resent-from".split()
)
MOST_RECIPIENTS = 200

_FIELDS = re.compile(rb"\n(%b)[ \t]*+:(.*+(?:\n[ \t].*+)*+)" % "|".join(FIELDS).encode(), re.I)
_AUTOMATIC = {
    "auto-submitted": r"(?!no\b)",
    "precedence": "auto.reply|bulk|junk",
    "return-path": "<>",
    "content-type": "multipart/report",
    "subject": r"auto(?:matic)?[ -]?(?:reply|response):|auto:|out of office(?: autoreply)?:",
    "from": "(?:.*<)?mailer-daemon@",
    **dict.fromkeys(("x-autoreply", "x-autorespond", "x-autoresponder"), r"(?!no\b)"),
}
_LEAVING = re.compile(
    r"\W*(?:re:\W*)?(?:please )?(?:unsubscribe\b|(?:remove(?: me)?|stop|opt.?out)\W*$)", re.I
)
_REPORTED_TO = re.compile(
    r"(?:[^@]*[._-])?(?:abuse|(?:report)?(?:spam|junk|phish(?:ing)?)|unsub(?:scribe)?|opt-?out)"
    r"(?:[._=-][^@]*)?@|(?:leave|remove)(?:-[^@]*)?@|[^@]*-(?:leave|remove|request)@"
    r"|.*@(?:.*\.)?(?:unsub(?:scribe)?\d*\.|spamcop\.net$)"
)
_NOBODY = re.compile(r"(?:mailer-daemon|postmaster|bounces?(?:[.=-][^@]*)?|[^@]*-bounces?)@")


class Letter(NamedTuple):
    id: str  # a digest, which a reply names among its parents
    time: float
    authors: tuple[Named, ...]
    recipients: tuple[Named, ...]  # none, unless a person wrote to people


def letter_of(raw: bytes) -> Letter | None:
    """Read a message or its head. Return None for one that the owner did not write."""
    fields = fields_of(canonical(raw), _FIELDS)

    def first(name: str) -> str:
        return fields.get(name, [""])[0].strip()

    def people(*names: str) -> list[Named]:
        found = (
            each
            for name in names
            for field in fields.get(name, [])
            for each in addresses.parsed(field)
        )
        return [each._replace(name=decoded(each.name)) for each in found]

    authors, recipients = people("from")[:1], people("to", "cc", "bcc")[:MOST_RECIPIENTS]
    delivered = {each.address for each in people("delivered-to")} - {a.address for a in authors}
    if "resent-from" in fields or delivered & {each.address for each in recipients}:
        return None  # redirected, or received and then filed with its thread
    subject = decoded(first("subject"))
    is_automatic = any(
        name in fields and re.match(pattern, subject if name == "subject" else first(name), re.I)
        for name, pattern in _AUTOMATIC.items()
    )
    is_report = _LEAVING.match(subject) or any(_REPORTED_TO.match(r.address) for r in recipients)
    people_written_to = [each for each in recipients if not _NOBODY.match(each.address)]
    named = message_ids(first("message-id"))
    return Letter(
        digest(named[0] if named else repr(fields)),
        _time(first("date")),
        tuple(each for each in authors if not _NOBODY.match(each.address)),
        () if is_automatic or is_report else tuple(people_written_to),
    )


def _time(date: str) -> float:
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(date).timestamp(), 0)
    return 0
