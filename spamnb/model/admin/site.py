"""Teach a site model from its users' models.

`start` takes their weak lessons, such as the mail found in their folders. `rebuild` takes their
firm ones, with a cap on each user. Each replaces what it taught before, which it knows by the
lessons' reason. What the admin taught stays, and outranks both.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container
from functools import partial
from typing import NamedTuple

from spamnb import tuning
from spamnb.labels import FOLDER, HAM, SPAM
from spamnb.model.admin.users import Users
from spamnb.model.learn.lessons import Lesson
from spamnb.model.model import Model
from spamnb.model.spool import Spool
from spamnb.slicing import sliced
from spamnb.store import Entry
from spamnb.text.bag import Bag

FROM_USERS = "users"  # the reason of what `rebuild` taught
FROM_MAILBOXES = "mailboxes"  # and of what `start` taught
_CHUNK = 1000
_FEWEST_AT_START = 200  # of each label, that a user may offer however many users there are

_Offers = dict[str, list[Entry]]  # by user, newest first
_Chosen = dict[str, tuple[str, Entry]]  # by message: the user whose lesson is taken, and the lesson


class Rebuilt(NamedTuple):
    users: int  # who offered any lesson
    taken: Counter[str]  # by label
    over_cap: int  # messages past a user's share, or past the site's room
    disputed: int  # messages to which users gave different labels
    withdrawn: int  # messages that an earlier rebuild taught, and this one does not


def cap(offers: list[int], others: int, share: float) -> int:
    """Return the most that one user may give, to be no more than `share` of the whole.

    >>> cap([500, 30, 20], others=400, share=0.1)
    50
    """
    most = max(offers, default=0)
    while most > (allowed := int(share * (others + sum(min(n, most) for n in offers)) + 1e-9)):
        most = allowed
    return max(most, tuning.LEAST_FROM_A_USER)


def rebuild(site: Model, users: Users, *, share: float, most: int) -> Rebuilt:
    """Replace what the site has from earlier rebuilds by its users' present firm lessons."""
    stored = list(site.all_entries())
    offers = _offers(users, stored, lambda own: [entry for entry in own if entry.firm])
    disputed = _disputed(offers)
    chosen: _Chosen = {}
    for label in (HAM, SPAM):
        agreed = _with_label(offers, label, but=disputed)
        others = sum(entry.label == label and entry.reason != FROM_USERS for entry in stored)
        limit = cap([len(own) for own in agreed.values()], others, share)
        chosen |= _in_turn({name: own[:limit] for name, own in agreed.items()}, most // 2)
    withdrawn = _replace(site, stored, users, chosen, FROM_USERS)
    offered = {entry.identity for own in offers.values() for entry in own}
    over_cap = len(offered) - len(disputed) - len(chosen)
    return Rebuilt(len(offers), _by_label(chosen), over_cap, len(disputed), withdrawn)


def start(site: Model, users: Users, *, most: int) -> Counter[str]:
    """Teach the site its users' newest weak lessons, and count them by label.

    A firm lesson can only dispute one. If it were taken here it would escape the cap, and no
    rebuild would withdraw it.
    """
    each = max(most // max(len(users.names()), 1), _FEWEST_AT_START)

    def newest(own: list[Entry]) -> list[Entry]:
        weak = [entry for entry in own if not (entry.firm or entry.doubted)]
        by_label = ([entry for entry in weak if entry.label == label] for label in (HAM, SPAM))
        return [entry for lessons in by_label for entry in lessons[:each]]

    stored = list(site.all_entries())
    offers = _offers(users, stored, lambda own: newest(own) + [e for e in own if e.firm])
    disputed = _disputed(offers)
    weak = {name: [entry for entry in own if not entry.firm] for name, own in offers.items()}
    chosen: _Chosen = {}
    for label in (HAM, SPAM):
        chosen |= _in_turn(_with_label(weak, label, but=disputed), most // 2)
    _replace(site, stored, users, chosen, FROM_MAILBOXES)
    return _by_label(chosen)


def _offers(
    users: Users, stored: list[Entry], pick: Callable[[list[Entry]], list[Entry]]
) -> _Offers:
    """Pick from each user's lessons, but for messages on which the site has the admin's word."""
    admins = {e.identity for e in stored if e.reason not in (FROM_USERS, FROM_MAILBOXES)}
    return {
        name: own for name in users.required_names() if (own := pick(_lessons(users, name, admins)))
    }


def _lessons(users: Users, name: str, but: Container[str]) -> list[Entry]:
    """List a user's lessons, newest first. To the site, their other labels are only ham."""
    with Model(users.db_of(name)) as model:
        own = [e for e in model.all_entries() if e.label and e.identity not in but]
    plain = [entry._replace(label=SPAM if entry.label == SPAM else HAM) for entry in own]
    return sorted(plain, key=lambda entry: -entry.time)


def _disputed(offers: _Offers) -> set[str]:
    labels = defaultdict(set)
    for own in offers.values():
        for entry in own:
            labels[entry.identity].add(entry.label)
    return {identity for identity, given in labels.items() if len(given) > 1}


def _with_label(offers: _Offers, label: str, but: Container[str]) -> _Offers:
    return {
        name: [entry for entry in own if entry.label == label and entry.identity not in but]
        for name, own in offers.items()
    }


def _in_turn(offers: _Offers, most: int) -> _Chosen:
    """Take each user's newest lesson, then each one's next, so that a full site stays fair."""
    turns = sorted((n, name, entry) for name, own in offers.items() for n, entry in enumerate(own))
    return {entry.identity: (name, entry) for _, name, entry in turns[:most]}


def _by_label(chosen: _Chosen) -> Counter[str]:
    return Counter(entry.label or "" for _, entry in chosen.values())


def _replace(site: Model, stored: list[Entry], users: Users, chosen: _Chosen, reason: str) -> int:
    """Put the chosen lessons in place of the site's with this reason. Count those withdrawn.

    Nothing changes until all have been read. They are weak here, so a wrong one can be set aside.
    """
    by_user = defaultdict(list)
    for name, entry in chosen.values():
        by_user[name].append(entry)
    stale = [e.identity for e in stored if e.reason == reason and e.identity not in chosen]
    with Spool() as spool:
        for name, own in by_user.items():
            _copy(users.db_of(name), own, spool)
        site.teach([Lesson(key, None, source=FOLDER, reason=reason) for key in stale])
        for chunk in spool.chunks():
            site.teach(list(map(partial(_weak_lesson, reason), *chunk)))
    if site.name():  # it has none if nothing was ever taught
        site.refit()
    return len(stale)


def _copy(db: str, entries: list[Entry], spool: Spool) -> None:
    with Model(db) as model:
        for chunk in sliced(entries, _CHUNK):
            bags = model.bags([entry.identity for entry in chunk])
            for entry in (entry for entry in chunk if entry.identity in bags):
                spool.keep(entry, bags[entry.identity].pack())


def _weak_lesson(reason: str, entry: Entry, bag: Bag) -> Lesson:
    lesson = Lesson(entry.identity, entry.label, bag, FOLDER, reason)
    return lesson._replace(tokenizer=entry.tokenizer, origin=entry.origin, signs=entry.signs)
