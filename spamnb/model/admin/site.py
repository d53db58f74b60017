"""Teach a site model from its users' models: at first from all that they know, later from
their firm lessons."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container
from functools import partial
from typing import NamedTuple

from spamnb import tuning
from spamnb.errors import ConfigError
from spamnb.labels import FOLDER, HAM, SPAM
from spamnb.model.admin.users import Users
from spamnb.model.learn.lessons import Lesson
from spamnb.model.model import Model
from spamnb.model.spool import Spool
from spamnb.slicing import sliced
from spamnb.store import Entry
from spamnb.text.bag import Bag

FROM_USERS = "users"  # the reason of what a rebuild taught, and so of what the next may withdraw
FROM_MAILBOXES = "mailboxes"  # the same, for a start
_CHUNK = 1000
_FEWEST_AT_START = 200  # of each label, that a user may offer however many users there are


class Rebuilt(NamedTuple):
    users: int  # who offered any lesson
    taken: Counter[str]  # by label
    over_cap: int
    disputed: int
    withdrawn: int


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
    return _teach(site, users, _firm, FROM_USERS, share=share, most=most)


def start(site: Model, users: Users, *, most: int) -> Rebuilt:
    """Teach the site its users' newest lessons, firm or weak. No rebuild withdraws these."""
    each = max(most // max(len(users.names()), 1), _FEWEST_AT_START)

    def newest(entries: list[Entry]) -> list[Entry]:
        trusted = [entry for entry in entries if not entry.doubted]
        by_label = ([entry for entry in trusted if entry.label == label] for label in (HAM, SPAM))
        return [entry for own in by_label for entry in own[:each]]

    return _teach(site, users, newest, FROM_MAILBOXES, share=1, most=most)


def _firm(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.firm]


def _teach(
    site: Model,
    users: Users,
    offer: Callable[[list[Entry]], list[Entry]],
    reason: str,
    *,
    share: float,
    most: int,
) -> Rebuilt:
    """Replace the site's lessons that have this reason by what its users `offer` of theirs.

    What the admin taught stays, and outranks the users, whose lessons are weak here.
    Nothing changes until every user's lessons have been read.
    """
    if not (names := users.names()):  # as with a disk that is not mounted
        raise ConfigError("no user has a model there, so nothing was changed; check --users")
    stored = list(site.all_entries())
    admins = {e.identity for e in stored if e.reason not in (FROM_USERS, FROM_MAILBOXES)}
    offered = {name: own for name in names if (own := offer(_lessons(users, name, admins)))}
    labels = defaultdict(set)
    for entry in (entry for own in offered.values() for entry in own):
        labels[entry.identity].add(entry.label)
    disputed = {identity for identity, given in labels.items() if len(given) > 1}

    chosen: dict[str, tuple[str, Entry]] = {}
    for label in (HAM, SPAM):
        offers = {
            name: [e for e in own if e.label == label and e.identity not in disputed]
            for name, own in offered.items()
        }
        others = sum(entry.label == label and entry.reason != reason for entry in stored)
        limit = cap([len(own) for own in offers.values()], others, share)
        # Each user's newest first, then each one's next, so that a full site stays fair.
        turns = sorted(
            (n, name, e) for name, own in offers.items() for n, e in enumerate(own[:limit])
        )
        chosen |= {entry.identity: (name, entry) for _, name, entry in turns[: most // 2]}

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
    if site.name():
        site.refit()
    taken = Counter(entry.label or "" for _, entry in chosen.values())
    return Rebuilt(
        len(offered), taken, len(labels) - len(disputed) - len(chosen), len(disputed), len(stale)
    )


def _lessons(users: Users, name: str, settled: Container[str]) -> list[Entry]:
    """List a user's lessons, newest first. To the site, their other labels are only ham."""
    with Model(users.db_of(name)) as model:
        own = [e for e in model.all_entries() if e.label and e.identity not in settled]
    plain = [entry._replace(label=SPAM if entry.label == SPAM else HAM) for entry in own]
    return sorted(plain, key=lambda entry: -entry.time)


def _copy(db: str, entries: list[Entry], spool: Spool) -> None:
    with Model(db) as model:
        for chunk in sliced(entries, _CHUNK):
            bags = model.bags([entry.identity for entry in chunk])
            for entry in (entry for entry in chunk if entry.identity in bags):
                spool.keep(entry, bags[entry.identity].pack())


def _weak_lesson(reason: str, entry: Entry, bag: Bag) -> Lesson:
    lesson = Lesson(entry.identity, entry.label, bag, FOLDER, reason)
    return lesson._replace(tokenizer=entry.tokenizer, origin=entry.origin, signs=entry.signs)
