"""The week's figures and the mail worth a look, as text or as a message."""

import re
import socket
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from itertools import groupby

from spamnb.config import Config
from spamnb.errors import printable
from spamnb.model.model import Model
from spamnb.review import figures, queue
from spamnb.senders.reputation import digest_message_id

_MOST_LISTED = 20
_MOST_COUNTED = 1000  # in each group
_LINK = re.compile(r"(?<=\w)(://|\.(?=[^\W\d]{2}))")


def text(model: Model, config: Config, days: int) -> tuple[str, str]:
    """Return a title and the rest."""
    counts = figures.totals(figures.days(model, config, days))
    items = queue.items(model, config, _MOST_COUNTED)
    lines = [f"In the last {days} days: {figures.in_words(counts)}."]
    lines += [
        printable(f"{name} is {health.in_words()}.")
        for name, health in figures.accounts(model, config).items()
        if not health.is_connected
    ]
    for group, own in groupby(items, lambda item: item.group):
        listed = list(own)
        lines += ["", f"{queue.TITLES[group]} ({len(listed)}):"]
        for item in listed[:_MOST_LISTED]:
            chance = "" if item.probability is None else f"{item.probability:.0%} spam"
            lines.append(f"  {item.id[:12]}  {chance:>9}  {_inert(item.sender)}")
            lines.append(f"                {_inert(item.subject) or '(no subject)'}")
        if rest := len(listed[_MOST_LISTED:]):
            lines.append(f"  and {rest} more; see: spamnb review")
    mend = "To settle one: spamnb mark ham ID, or spamnb mark spam ID. Or use: spamnb web"
    lines += ["", mend if items else "Nothing needs a look."]
    return f"spamnb: {counts['caught']} caught, {len(items)} worth a look", "\n".join(lines) + "\n"


def message(model: Model, title: str, body: str, to: str | None) -> bytes:
    mail = EmailMessage()
    mail["From"] = f"spamnb <{to or 'spamnb@' + socket.gethostname()}>"
    if to:
        mail["To"] = to
    mail["Subject"] = title
    mail["Date"] = formatdate(localtime=True)
    mail["Message-ID"] = make_msgid(domain="spamnb.invalid")
    mail["Auto-Submitted"] = "auto-generated"
    mail["References"] = f"<{digest_message_id(model.summary().name)}>"
    mail.set_content(body, cte="quoted-printable")
    return bytes(mail)


def _inert(text: str) -> str:
    """Mail clients and terminals turn anything like a host into a link.

    >>> _inert("See https://a.example now. Or 3.50")
    'See https[://]a[.]example now. Or 3.50'
    """
    return _LINK.sub(r"[\1]", printable(text))
