"""The week's figures and the mail worth a look, as text or as a message."""

import re
import socket
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from spamnb.config import Config
from spamnb.errors import printable
from spamnb.model.model import Model
from spamnb.review import figures, queue
from spamnb.review.explaining import percent
from spamnb.senders.reputation import digest_message_id

_MOST_LISTED = 20  # of each group
_LINK = re.compile(r"(?<=\w)(://|\.(?=[^\W\d]{2}))")
_BY_COMMAND = "To settle one: spamnb mark ham ID, or spamnb mark spam ID. Or use: spamnb web"
_ORIGIN = "spamnb, your spam filter, put this here because its setting `digest` is on."
_BY_DRAGGING = "Move good mail out of Junk, and spam into it. The filter learns from both."


def text(
    model: Model, config: Config, days: int, *, for_mail_app: bool = False, account: str = ""
) -> tuple[str, str]:
    """Write the digest of the last days, and return its title and its body.

    `for_mail_app` is for an owner who has no shell at hand: it gives no ids and no commands.
    With `account`, it is for that one's inbox, and shows no mail of the others.
    """
    counts = figures.totals(figures.days(model, config, days), account=account)
    everything = queue.complete(model, config, account)
    groups = queue.worth_a_look(everything)
    listed = {item.id for items in groups.values() for item in items}
    rest = {item.id for item in everything[queue.Group.REST_OF_JUNK]} - listed
    lines = [f"In the last {days} days: {figures.in_words(counts)}."]
    accounts = figures.accounts(model, config)
    if not accounts:
        lines = [figures.UNWATCHED]
    for name, health in accounts.items():
        if not health.is_sorting and not (for_mail_app and name == account):
            # The cause of a failure may name a command as its cure.
            state = "not being filtered" if for_mail_app else health.in_words()
            lines.append(printable(f"{name} is {state}."))
    for group, items in groups.items():
        if items:
            items = [item._replace(account="") for item in items] if account else items
            lines += ["", *_group_lines(group, items, for_mail_app)]
    if rest:
        lines += ["", f"Junk holds {len(rest)} more, which are less likely to be wanted."]
    mend = _BY_DRAGGING if for_mail_app else _BY_COMMAND
    if listed or accounts:
        lines += ["", mend if listed else "Nothing needs a look."]
    if for_mail_app:
        lines += ["", _ORIGIN]
    caught = f"{counts['caught']} caught" if accounts else "no mailbox is watched"
    title = f"spamnb: {caught}, {len(listed)} worth a look"
    return title, "\n".join(lines) + "\n"


def _group_lines(
    group: queue.Group, items: list[queue.ReviewItem], for_mail_app: bool
) -> list[str]:
    """List the first messages of a group under its title, and count the rest."""
    lines = [f"{queue.TITLES[group]} ({len(items)}):"]
    for item in items[:_MOST_LISTED]:
        sender = _defanged(item.sender)
        subject = _defanged(item.subject) or "(no subject)"
        if for_mail_app:
            place = " of ".join(filter(None, (item.folder, item.account)))
            lines += ["", f"  {subject}", f"  From {sender}"]
            if place:
                lines.append(f"  In {_defanged(place)}")
        else:
            chance = "" if item.probability is None else f"{percent(item.probability)} spam"
            lines += [f"  {item.id[:12]}  {chance:>9}  {sender}", f"                {subject}"]
    if len(items) > _MOST_LISTED:
        where = "" if for_mail_app else "; see: spamnb review"
        lines.append(f"  and {len(items) - _MOST_LISTED} more{where}")
    return lines


def message(model: Model, title: str, body: str, to: str | None) -> bytes:
    """Return the digest as mail, with a reference by which the model knows it for its own."""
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


def _defanged(text: str) -> str:
    """Break up anything like a host, which mail clients and terminals would turn into a link.

    >>> _defanged("See https://a.example now. Or 3.50")
    'See https[://]a[.]example now. Or 3.50'
    """
    return _LINK.sub(r"[\1]", printable(text))
