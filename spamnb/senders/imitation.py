"""Whom a stranger's name or domain imitates, going by the owner's own mail. No I/O."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from spamnb import tuning
from spamnb.senders import LIKE, NAME, PAST, TO, Note, Past, Row, likeness
from spamnb.senders.facts import Facts, folded_name, short_hash
from spamnb.senders.likeness import Likeness
from spamnb.senders.origins import origin_of
from spamnb.senders.signs import Sign
from spamnb.text import addresses

_MOST_ALIKE = 8  # senders under one key. The latest are kept.

LookUp = Callable[[Iterable[str]], Mapping[str, Row]]  # rows of the address book, by their keys


class Known(NamedTuple):
    """A sender who is worth imitating."""

    name: str
    address: str
    is_correspondent: bool = False


class Imitated(NamedTuple):
    sender: str  # a correspondent's address, or else an origin
    by_name: bool = False
    is_loose: bool = False  # honest senders are often as alike


def is_worth_imitating(past: Row | None) -> bool:
    """Say whether enough of a sender's mail is kept for them to be worth imitating."""
    return isinstance(past, Past) and past.kept >= max(tuning.FEWEST_IMITATED, past.spam)


def filings(senders: Iterable[Known], look_up: LookUp, now: float) -> dict[str, Note]:
    """Return the rows that must change for some senders to be found by their likeness."""
    wanted = []
    for name, address, is_correspondent in senders:
        origin = origin_of(address)
        filed = address if is_correspondent else origin
        if " " not in filed:
            # A correspondent's name has a row of its own.
            keys = likeness.filed_under("" if is_correspondent else name, address, origin)
            wanted += [(LIKE + key, filed) for key in keys]
    rows = dict(look_up({key for key, _ in wanted}))
    changed = {}
    for key, filed in wanted:
        alike = filed_in(rows.get(key))
        if filed not in alike:
            rows[key] = changed[key] = Note(now, " ".join([*alike, filed][-_MOST_ALIKE:]))
    return changed


def filed_in(row: Row | None) -> list[str]:
    return row.text.split() if isinstance(row, Note) else []


def imitated_by(strangers: Sequence[Facts], look_up: LookUp) -> list[Imitated | None]:
    """Say whom each message imitates, if anyone. Its own sender must be a stranger."""
    wanted = [_keys(facts) for facts in strangers]
    rows = look_up({key for keys in wanted for key in keys})
    alike = [
        _alike(facts, {key: rows[key] for key in keys if key in rows})
        for facts, keys in zip(strangers, wanted, strict=True)
    ]
    known = still_known({each.sender for own in alike for each in own}, look_up)
    return [next((each for each in own if each.sender in known), None) for own in alike]


def still_known(filed: Collection[str], look_up: LookUp) -> set[str]:
    """Pick out the correspondents and familiar senders. A row outlives the lessons that made it."""
    rows = look_up([key for each in filed for key in (TO + each, PAST + short_hash(each))])
    return {
        x for x in filed if TO + x in rows or is_worth_imitating(rows.get(PAST + short_hash(x)))
    }


def name_keys(name: str) -> list[str]:
    """List the rows of the correspondents that a name could belong to. It may be an address."""
    if "@" in name:
        return [TO + each.address for each in addresses.parsed(name)[:3]]
    return [NAME + folded] if (folded := folded_name(name)) else []


def _keys(facts: Facts) -> list[str]:
    keys = [likeness.name_key(facts.name)]
    if not _joins_a_discussion(facts):
        keys += likeness.labels_in(facts.name)
        keys += [key for host in _hosts(facts) for key in likeness.domain_keys(host)]
    return name_keys(facts.name) + [LIKE + key for key in keys if key]


def _joins_a_discussion(facts: Facts) -> bool:
    """Say whether a person does so under a full name. Many have domains that happen to be alike."""
    is_discussion = facts.list_id or facts.parents
    return (
        bool(is_discussion and folded_name(facts.name)) and Sign.NAME_IN_DOMAIN not in facts.signs
    )


def _hosts(facts: Facts) -> list[str]:
    """List the hosts in From. A provider's is not the sender's choice, so it stands as ""."""
    return ["" if "@" in origin_of(x) else x.rpartition("@")[2] for x in facts.senders if x]


def _alike(facts: Facts, rows: Mapping[str, Row]) -> list[Imitated]:
    """Compare a message with the senders in the rows that were found, the closest first."""
    alike = []
    for key, row in rows.items():
        by_name = not key.startswith(LIKE) or key == LIKE + likeness.name_key(facts.name)
        for sender in [key.removeprefix(TO)] if key.startswith(TO) else filed_in(row):
            if origin_of(sender) == facts.origin:
                continue
            if degree := _by_name(facts, sender) if by_name else _by_domain(facts, sender):
                alike.append(Imitated(sender, by_name, is_loose=degree == Likeness.LOOSE))
    return sorted(alike, key=lambda each: each.is_loose)


def _by_name(facts: Facts, sender: str) -> Likeness:
    """Weigh a borrowed name. Networks and relays use people's, and companies write from abroad."""
    origin = origin_of(sender)
    is_person = "@" in sender
    is_member = is_person and (
        likeness.is_notifier(facts.sender) or addresses.is_relayed(facts.sender)
    )
    is_abroad = any(likeness.is_other_suffix(host, origin) for host in _hosts(facts) if host)
    return Likeness.LOOSE if is_member or is_abroad else Likeness.CLOSE


def _by_domain(facts: Facts, sender: str) -> Likeness:
    origin = origin_of(sender)
    if "@" in origin:  # they have no domain of their own
        return Likeness.NONE
    degrees = [likeness.compare(facts.name, host, origin) for host in _hosts(facts)]
    return max(degrees, default=Likeness.NONE)
