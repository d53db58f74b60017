"""How a message's sender stands with the owner, going by the address book."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from spamnb import tuning
from spamnb.senders import (
    FROM,
    ID,
    OWN,
    PAST,
    TO,
    Note,
    Past,
    Row,
    Tally,
    imitation,
    listed,
)
from spamnb.senders.facts import Facts, short_hash
from spamnb.senders.imitation import Imitated, LookUp
from spamnb.senders.origins import origin_of
from spamnb.senders.signs import Sign, Signs


class Reputation(NamedTuple):
    is_blocked: bool = False
    is_allowed: bool = False
    is_correspondent: bool = False
    is_own_bounce: bool = False
    is_repeat_spammer: bool = False
    signs: Signs = ()  # of every kind
    past: Past = Past()
    # Whose mail it counts as, if it is taught. They are "" if it may not be its sender's.
    sender: str = ""
    origin: str = ""
    imitated: str = ""  # the known sender that it poses as
    may_be_honest: bool = False  # it does so only loosely, or where that is common, as on a list
    is_repeat_imitation: bool = False  # it does so plainly, and the owner has junked an earlier one

    @property
    def is_plain_imitation(self) -> bool:
        return bool(self.imitated) and not self.may_be_honest

    def over(self, site: "Reputation") -> "Reputation":
        """Join a user's view with the site's, whose rules hold only where the user has none."""
        if self.is_blocked or self.is_allowed or self.is_correspondent or self.is_repeat_spammer:
            return self
        return self._replace(
            is_blocked=site.is_blocked,
            is_allowed=site.is_allowed,
            is_correspondent=site.is_correspondent,
            is_repeat_spammer=site.is_repeat_spammer,
        )


def keys_for(facts: Facts) -> list[str]:
    """List the rows of the book that bear on every message. A stranger's needs more."""
    keys = [TO + facts.sender, OWN + facts.sender, FROM + short_hash(facts.sender)]
    keys += [PAST + short_hash(facts.origin), *listed.keys_for(facts)]
    if facts.results and facts.sender:  # and so it may have failed DMARC
        [address] = facts.senders
        origins = origin_of(address), _origin_on_a_list(facts)
        keys += [TO + address, *(PAST + short_hash(origin) for origin in origins)]
    ids = (*facts.parents, facts.returned) if facts.returned else facts.parents
    return keys + imitation.name_keys(facts.name) + [ID + each for each in ids]


def reputations_of(
    batch: Sequence[Facts], book: Mapping[str, Row], look_up: LookUp | None, trusted: str | None
) -> list[Reputation]:
    """Look some senders up.

    `book` has the rows of their `keys_for`, and `look_up` fetches more, to find imitations.
    `trusted` is the server whose Authentication-Results are believed.
    """
    found = [_reputation_of(facts, book, trusted) for facts in batch]
    if not look_up:
        return found
    forged = [n for n, each in enumerate(found) if Sign.FORGED in each.signs]
    strangers = [n for n, each in enumerate(found) if _is_stranger(batch[n], each, book)]
    alike = imitation.imitated_by([batch[n] for n in strangers], look_up)
    imitated = {n: each for n, each in zip(strangers, alike, strict=True) if each}
    imitated |= {n: Imitated(batch[n].senders[0]) for n in forged}

    tallies = look_up(FROM + short_hash(imitators_of(each.sender)) for each in imitated.values())
    for number, each in imitated.items():
        found[number] = _as_imitation(found[number], each, batch[number], tallies)
    return found


def imitators_of(sender: str) -> str:
    """Name the one sender that all who imitate a known sender count as."""
    return f"imitators of {origin_of(sender)}"


def _reputation_of(facts: Facts, book: Mapping[str, Row], trusted: str | None) -> Reputation:
    """Work out all of a reputation but whom it imitates."""
    has_failed = facts.has_failed(trusted)
    sender, origin = _attributed(facts, book, has_failed)
    if not (book or has_failed):  # as in a first training
        return Reputation(signs=facts.signs, sender=sender, origin=origin)
    tally = _tally(book, sender)
    past = _past(book, origin)
    written = book.get(TO + sender)
    is_allowed = bool(sender) and listed.allows(facts, book)
    is_correspondent = is_protected(written, tally)
    is_blocked = listed.blocks_sender(facts, book, has_failed=has_failed) or (
        listed.blocks_widely(facts, book) and not (is_allowed or is_correspondent)
    )

    flags = []
    if any(ID + parent in book for parent in facts.parents):
        flags.append(Sign.REPLY)
    has_known_name = any(key in book for key in imitation.name_keys(facts.name))
    if has_known_name and not (tally.kept or _is_in_address_book(facts, book)):
        flags.append(Sign.BORROWED_NAME)
    if has_failed and not (past.kept or facts.was_forwarded(trusted)):
        flags.append(Sign.FORGED if _bears_known_address(facts, book) else Sign.DMARC_FAIL)

    junkings = _junkings(tally, is_correspondent=bool(written))
    return Reputation(
        is_blocked=is_blocked,
        is_allowed=is_allowed,
        is_correspondent=is_correspondent,
        is_own_bounce=bool(facts.returned) and ID + facts.returned in book,
        is_repeat_spammer=junkings >= tuning.REPEAT_SPAMMER_JUNKINGS and not tally.kept,
        signs=(*flags, *signs_of_past(past), *facts.signs),
        past=past,
        sender=sender,
        origin=origin,
    )


def _attributed(facts: Facts, book: Mapping[str, Row], has_failed: bool) -> tuple[str, str]:
    """Return the sender and the origin that a message counts for, or "" for nobody.

    Mail that may not be from its sender has no claim to their standing, and no part in it.
    """
    if OWN + facts.sender in book:
        return "", ""
    if has_failed:
        return "", _origin_on_a_list(facts) if facts.list_id and facts.sender else ""
    return facts.sender, facts.origin


def _origin_on_a_list(facts: Facts) -> str:
    """Name a sender's posts to a list that breaks DMARC, which can earn a past of their own."""
    return f"{facts.sender} on {facts.list_id}"


def _is_in_address_book(facts: Facts, book: Mapping[str, Row]) -> bool:
    return TO + facts.sender in book or OWN + facts.sender in book or listed.allows(facts, book)


def _bears_known_address(facts: Facts, book: Mapping[str, Row]) -> bool:
    """Say whether From has an address that the owner knows, whoever it claims to write for."""
    if not facts.sender:
        return False
    [address] = facts.senders
    pasts = _past(book, facts.origin), _past(book, origin_of(address))
    is_worth_imitating = any(map(imitation.is_worth_imitating, pasts))
    return is_worth_imitating or TO + address in book or _is_in_address_book(facts, book)


def _is_stranger(facts: Facts, reputation: Reputation, book: Mapping[str, Row]) -> bool:
    """Say whether the owner knows nothing good of a sender. Only such a one can be an imitator."""
    has_kept_mail = reputation.past.kept or _past(book, facts.origin).kept
    return not (has_kept_mail or _is_in_address_book(facts, book))


def _as_imitation(
    reputation: Reputation, imitated: Imitated, facts: Facts, tallies: Mapping[str, Row]
) -> Reputation:
    signs = [Sign.BORROWED_NAME] if imitated.by_name else []
    may_be_honest = bool(imitated.is_loose or facts.list_id or Sign.REPLY in reputation.signs)
    was_junked = _tally(tallies, imitators_of(imitated.sender)).junked
    return reputation._replace(
        signs=tuple(dict.fromkeys([*signs, *reputation.signs, Sign.IMITATION])),
        is_own_bounce=False,
        imitated=imitated.sender,
        may_be_honest=may_be_honest,
        is_repeat_imitation=bool(was_junked) and not may_be_honest,
    )


def _tally(book: Mapping[str, Row], sender: str) -> Tally:
    row = book.get(FROM + short_hash(sender))
    return row if isinstance(row, Tally) else Tally()


def _past(book: Mapping[str, Row], origin: str) -> Past:
    row = book.get(PAST + short_hash(origin))
    return row if isinstance(row, Past) else Past()


def _junkings(tally: Tally, *, is_correspondent: bool) -> int:
    """Count how often a sender was junked. One drag can take a correspondent's conversation."""
    if not (is_correspondent and tally.junked):
        return len(tally.junked)
    return 1 + sum(b - a > tuning.ONE_DRAG_SECONDS for a, b in pairwise(tally.junked))


def signs_of_past(past: Past) -> Signs:
    """Return the sign in a sender's past, if all of their mail was of one kind."""
    if past.kept and not past.spam:
        return (Sign.FAMILIAR,)
    return (Sign.ONLY_SPAM,) if past.spam and not past.kept else ()


def digest_message_id(model_name: str) -> str:
    """Return a secret Message-ID. Our digest quotes spam, and proves itself by answering that."""
    return f"{short_hash('digest ' + model_name)}@spamnb.invalid"


def is_own_digest(facts: Facts | None, model_name: str) -> bool:
    if not (facts and facts.parents):
        return False
    return short_hash(digest_message_id(model_name)) in facts.parents


def is_protected(written: Row | None, tally: Row | None) -> bool:
    """Say whether the owner has written to someone since they last junked their mail."""
    junked = tally.junked if isinstance(tally, Tally) else ()
    return isinstance(written, Note) and written.time > max(junked, default=-1)
