"""The mail that deserves a look, and the rest of Junk behind it."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress
from enum import IntEnum
from typing import Any, NamedTuple

from spamnb.config import Config
from spamnb.errors import NoModel, SpamnbError
from spamnb.journal import queries
from spamnb.journal.cache import MessageCache
from spamnb.journal.records import UNREADY, Record, undeleted
from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.mailbox.accounts import open_mailbox
from spamnb.model.model import Model
from spamnb.model.score.verdict import FORCED, Judgement, spam_log_odds
from spamnb.reading.document import Document
from spamnb.review import journals
from spamnb.senders.signs import Sign
from spamnb.slicing import sliced
from spamnb.store import Entry

MOST = 2000  # of each kind, in each account
SHORTLIST = 20  # of the mail in Junk that still scores as spam, so many are worth a look
_CLOSE_CALL = 0.99
_RECENT_SECONDS = 7 * 86400  # older mail has had its turn on the shortlist
_CHUNK = 500
# The reasons of mail that lies against a person's word, given in another account or by `train`.
_TAUGHT_GOOD = "taught as good"
_TAUGHT_SPAM = "taught as spam"

Verdicts = Mapping[tuple[str, str], Judgement]  # by account and identity


class Group(IntEnum):
    """Why a message is listed. The most urgent comes first."""

    IN_JUNK = 0
    UNSURE = 1
    DOUBTED = 2
    REST_OF_JUNK = 3


TITLES = {
    Group.IN_JUNK: "In Junk, the likeliest to be wanted first",
    Group.UNSURE: "Unsure mail",
    Group.DOUBTED: "Labels that look wrong",
    Group.REST_OF_JUNK: "The rest of Junk",
}


class ReviewItem(NamedTuple):
    """A listed message. `review --json` gives these fields, and the group."""

    id: str
    label: str  # that it has, or that its folder would give it
    verdict: str  # today's, as is the probability, if it could be judged again
    probability: float | None  # the first release kept none
    reason: str
    remarks: str = ""  # what its sender has to do with that
    sender: str = ""
    subject: str = ""
    folder: str = ""  # mail that no daemon has seen has no folder or account
    account: str = ""


Groups = dict[Group, list[ReviewItem]]


def judge_again(model: Model, config: Config) -> Verdicts:
    """Ask today's model about all the mail that could be listed. This is the slow part."""
    found: dict[tuple[str, str], Judgement] = {}
    with suppress(NoModel):
        for chunk in sliced([entry.identity for entry in _doubted(model)], _CHUNK):
            found |= {("", key): each for key, each in model.judge_learned(chunk).items()}
        for journal, account in journals.each(model, config):
            if not account:
                continue
            judge = model.with_settings(account.scoring)
            with journal.reading():
                listed = queries.in_junk(journal, MOST) + queries.left_unsure(journal, MOST)
            for chunk in sliced([each.identity for each in listed], _CHUNK):
                with journal.reading():
                    documents = journal.documents(chunk)
                judged = judge.judge(list(documents.values())) if documents else []
                keys = [(account.name, identity) for identity in documents]
                found |= zip(keys, judged, strict=True)
    return found


def groups(model: Model, config: Config, today: Verdicts, account: str = "") -> Groups:
    """List the mail of one account, or of all, with the likeliest mistakes first in each group.

    A message that `today` lacks has its verdict on arrival. `described` completes the items.
    """
    doubted = {entry.identity: entry.label or "" for entry in _doubted(model)}
    unplaced = set(doubted)
    found = []
    old = set()
    for account_journal in journals.each(model, config):
        if account_journal.account:
            own = _mail_of(account_journal, model, doubted, today)
            found += own.items
            unplaced -= own.doubted
            old |= own.old
    found += [_doubted_item(key, doubted[key], "", today) for key in unplaced]
    past_weight = model.summary().sign_weights.get(Sign.ONLY_SPAM, 0)

    def urgency(item: ReviewItem) -> _Urgency:
        now = today.get((item.account, item.id))
        # A past of only spam is mostly our own junking, so it would bury a mistake that we repeat.
        discount = past_weight if now and Sign.ONLY_SPAM in now.signs else 0
        return _urgency(item, discount, is_old=item.id in old)

    grouped: Groups = {group: [] for group in Group}
    shortlist: set[str] = set()  # a message that came to two accounts takes one place
    for item in sorted(found, key=urgency):
        if account and item.account != account:
            continue
        if item.label == SPAM and item.account:
            has_room = len(shortlist) < SHORTLIST or item.id in shortlist
            if item.verdict != SPAM or (has_room and item.reason not in FORCED):
                group = Group.IN_JUNK
                shortlist.add(item.id)
            else:
                group = Group.REST_OF_JUNK
        else:
            group = Group.DOUBTED if item.label else Group.UNSURE
        grouped[group].append(item)
    return grouped


def worth_a_look(listed: Groups) -> Groups:
    """Leave out the rest of Junk, and all but the most urgent row of a message in two accounts."""
    first: dict[str, ReviewItem] = {}
    for items in listed.values():
        for item in items:
            first.setdefault(item.id, item)
    return {
        group: [item for item in items if first[item.id] is item]
        for group, items in listed.items()
        if group != Group.REST_OF_JUNK
    }


class _Tier(IntEnum):
    """The coarse order of the list. Within a tier, the probability decides."""

    MISPLACED = 0
    REMARKED_ON = 1  # outside Junk: an imitation, say, whatever its words
    PLAIN = 2
    STILL_SPAM = 3
    STILL_SPAM_AND_OLD = 4
    FORCED_BY_RULE = 5


class _Urgency(NamedTuple):
    """A key to sort by, the most urgent first."""

    tier: _Tier
    rightly_placed: float  # the log odds that it belongs where it is
    id: str


def _urgency(item: ReviewItem, discount: float, *, is_old: bool) -> _Urgency:
    """Rank a message. `discount` comes off the log odds of one that is taken for spam."""
    if item.reason in (_TAUGHT_GOOD, _TAUGHT_SPAM):
        return _Urgency(_Tier.MISPLACED, 0, item.id)
    if item.label != SPAM:
        tier = _Tier.REMARKED_ON if item.remarks else _Tier.PLAIN
        return _Urgency(tier, -_log_odds(item), item.id)
    if item.reason in FORCED:
        tier = _Tier.FORCED_BY_RULE
    elif item.verdict == SPAM:
        tier = _Tier.STILL_SPAM_AND_OLD if is_old else _Tier.STILL_SPAM
    else:
        tier = _Tier.PLAIN
    return _Urgency(tier, _log_odds(item) - discount, item.id)


def settled(model: Model, unsure: list[queries.Open]) -> set[str]:
    """Pick out the unsure mail that a person has since called good."""
    return {key for key, label in _persons_labels(model, unsure).items() if label != SPAM}


def _persons_labels(model: Model, listed: list[queries.Open]) -> dict[str, str]:
    """Find the mail on which a person has spoken: by `train`, say, or in another account."""
    entries = model.entries([each.identity for each in listed])
    return {key: entry.label for key, entry in entries.items() if entry.firm and entry.label}


def _doubted(model: Model) -> list[Entry]:
    """List the labels that the model has set aside: those of spam first, and the newest first."""
    return sorted(model.doubted(), key=lambda entry: (entry.label != SPAM, -entry.time))[:MOST]


def _log_odds(item: ReviewItem) -> float:
    chance = 0.5 if item.probability is None else item.probability
    return spam_log_odds({SPAM: chance, HAM: 1 - chance})


class _AccountMail(NamedTuple):
    items: list[ReviewItem]
    doubted: set[str]  # the doubted messages that the account has, or had
    old: set[str]  # what has lain in its Junk for over a week


def _mail_of(
    account_journal: journals.AccountJournal,
    model: Model,
    doubted: Mapping[str, str],
    today: Verdicts,
) -> _AccountMail:
    journal = account_journal.journal
    name = account_journal.name
    with journal.reading():
        junked = queries.in_junk(journal, MOST)
        unsure = queries.left_unsure(journal, MOST)
        known = [each for each in journal.records(list(doubted)).values() if each.places]
    items = [
        _doubted_item(r.identity, doubted[r.identity], name, today) for r in known if not r.gone
    ]
    taught = _persons_labels(model, junked + unsure)
    listed_already = {item.id for item in items}
    for label, listed in ((SPAM, junked), ("", unsure)):
        for each in listed:
            key = each.identity
            lies_as_taught = key in taught and (taught[key] == SPAM) == (label == SPAM)
            if not (lies_as_taught or key in listed_already):
                item = _open_item(each, label, name, today.get((name, key)))
                if key in taught:
                    item = item._replace(reason=_TAUGHT_GOOD if label else _TAUGHT_SPAM)
                items.append(item)
    a_week_ago = time.time() - _RECENT_SECONDS
    old = {each.identity for each in junked if each.since < a_week_ago}
    return _AccountMail(items, {record.identity for record in known}, old)


def _doubted_item(identity: str, label: str, account: str, today: Verdicts) -> ReviewItem:
    item = ReviewItem(identity, label, UNSURE, None, f"doubted as {label}", account=account)
    return _judged(item, today.get((account, identity)) or today.get(("", identity)))


def _open_item(mail: queries.Open, label: str, account: str, now: Judgement | None) -> ReviewItem:
    """Make the item for a message that lies in Junk, or with no label one that was left unsure."""
    verdict = UNSURE if mail.verdict == UNREADY else mail.verdict
    item = ReviewItem(mail.identity, label, verdict, mail.probability, UNSURE, account=account)
    item = _judged(item, now)
    if not label:
        return item
    rule = now.reason if now else mail.reason
    if rule in FORCED and item.verdict == SPAM:
        return item._replace(reason=str(rule))
    if not mail.is_our_move:
        return item._replace(reason="junked by another filter")
    if item.verdict == HAM:
        return item._replace(reason="no longer spam")
    is_close = item.probability is None or item.probability < _CLOSE_CALL
    return item._replace(reason="close call" if is_close else "junked")


def _judged(item: ReviewItem, now: Judgement | None) -> ReviewItem:
    if not (now and now.chances):
        return item
    remarks = "; ".join(now.of_the_sender())
    return item._replace(verdict=now.verdict, probability=now.probability, remarks=remarks)


def described(model: Model, config: Config, items: list[ReviewItem]) -> list[ReviewItem]:
    """Add each message's sender, subject and folder."""
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for account_journal in journals.each(model, config):
        name = account_journal.name
        own = [item.id for item in items if item.account == name]
        found |= {(name, key): each for key, each in _descriptions(account_journal, own).items()}
    return [item._replace(**found.get((item.account, item.id), {})) for item in items]


def _descriptions(
    account_journal: journals.AccountJournal, identities: list[str]
) -> dict[str, dict[str, Any]]:
    journal, account = account_journal
    with journal.reading():
        folders = journal.folders()
        copies = journal.copies(identities, journal.places())
        known = dict[str, Record | Document](journal.records(identities))
    copies = {key: undeleted(own) for key, own in copies.items()}
    # The first release's journals kept no senders.
    unnamed = {key: own for key, own in copies.items() if own and not known[key].sender}
    if unnamed and account and account.maildir:
        with suppress(SpamnbError), closing(open_mailbox(account)) as mailbox:
            known |= MessageCache(mailbox).documents(unnamed)
    return {
        key: {
            "sender": each.sender,
            "subject": each.subject,
            "folder": folders[copies[key][0].folder].name if copies[key] else "",
        }
        for key, each in known.items()
    }


def complete(model: Model, config: Config, account: str = "") -> Groups:
    """Judge, list and describe all the mail, for a caller who can wait a moment."""
    found = groups(model, config, judge_again(model, config), account)
    return {group: described(model, config, items) for group, items in found.items()}
