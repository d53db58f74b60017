"""How a message's sender stands with the owner, going by the address book."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from spamnb import tuning
from spamnb.senders import (
    ALLOW,
    BLOCK,
    FROM,
    ID,
    LIST,
    OWN,
    PAST,
    RECIPIENT,
    SUFFIX,
    TO,
    Note,
    Past,
    Row,
    Tally,
    imitation,
)
from spamnb.senders.facts import Facts, short_hash
from spamnb.senders.imitation import LookUp
from spamnb.senders.origins import origin_of
from spamnb.senders.signs import Sign, Signs
from spamnb.text import addresses
from spamnb.text.memo import memo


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
    is_suspect: bool = False  # it does so, and is no post to a list, where that is common
    is_repeat_imitation: bool = False  # and the owner has junked an earlier one

    @property
    def has_rule(self) -> bool:
        """Say whether the sender alone may decide the verdict."""
        is_listed = self.is_blocked or self.is_allowed
        is_known = self.is_correspondent or self.is_own_bounce or self.is_repeat_spammer
        return is_listed or is_known or bool(self.imitated)

    def over(self, site: "Reputation") -> "Reputation":
        """Join a user's view with the site's, whose rules hold only where the user has none.

        Whom the site's other users know is no business of this one's.
        """
        if self.has_rule:
            return self
        return self._replace(
            is_blocked=site.is_blocked,
            is_allowed=site.is_allowed,
            is_correspondent=site.is_correspondent,
            is_repeat_spammer=site.is_repeat_spammer,
        )


@lru_cache(maxsize=32)  # each of a message's models asks for them
def keys_for(facts: Facts) -> list[str]:
    """List the rows of the book that bear on every message. A stranger's needs more."""
    keys = [key for sender in _listable(facts) for key in _list_keys(sender)]
    keys += [TO + facts.sender, OWN + facts.sender, FROM + short_hash(facts.sender)]
    keys += [PAST + short_hash(facts.origin), *_wide_block_keys(facts)]
    if facts.list_id and facts.results:
        keys.append(PAST + short_hash(_origin_on_a_list(facts)))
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
    strangers = [n for n, each in enumerate(found) if _is_stranger(batch[n], each, book)]
    alike = imitation.imitated_by([batch[n] for n in strangers], look_up)
    for number, imitated in zip(strangers, alike, strict=True):
        if imitated:
            signs = [Sign.BORROWED_NAME] if imitated.by_name else []
            signs = list(dict.fromkeys([*signs, *found[number].signs]))
            found[number] = found[number]._replace(imitated=imitated.sender, signs=tuple(signs))

    tallies = look_up(FROM + short_hash(imitators_of(x.imitated)) for x in found if x.imitated)
    for number, (facts, each) in enumerate(zip(batch, found, strict=True)):
        if each.imitated:
            is_suspect = not facts.list_id
            was_junked = bool(_tally(tallies, imitators_of(each.imitated)).junked)
            found[number] = each._replace(
                signs=(*each.signs, Sign.IMITATION),
                is_suspect=is_suspect,
                is_repeat_imitation=is_suspect and was_junked,
            )
    return found


def imitators_of(sender: str) -> str:
    """Name the one sender that all who imitate a known sender count as."""
    return f"imitators of {origin_of(sender)}"


def _reputation_of(facts: Facts, book: Mapping[str, Row], trusted: str | None) -> Reputation:
    """Work out all of a reputation but whose name or domain it imitates."""
    has_failed = facts.has_failed(trusted)
    is_own = OWN + facts.sender in book
    written = book.get(TO + facts.sender)
    is_allowed = _listed(facts.sender, book)[:1] == [ALLOW]
    is_known = is_own or is_allowed or bool(written)

    # Mail that may not be from its sender has no claim to their standing, and no part in it.
    is_theirs = not (has_failed or is_own)
    sender, origin = (facts.sender, facts.origin) if is_theirs else ("", "")
    if has_failed and facts.list_id and not is_own:
        origin = _origin_on_a_list(facts)
    tally = _tally(book, sender)
    past = _past(book, origin)

    may_be_forged = has_failed and not (facts.was_forwarded(trusted) or past.kept)
    is_familiar = imitation.is_familiar(_past(book, facts.origin))
    has_known_name = any(key in book for key in imitation.name_keys(facts.name))
    flags = {
        Sign.REPLY: any(ID + parent in book for parent in facts.parents),
        Sign.BORROWED_NAME: has_known_name and not (is_known or tally.kept),
        Sign.DMARC_FAIL: may_be_forged and not (is_known or is_familiar),
        Sign.FORGED: may_be_forged and (is_known or is_familiar),
    }
    is_allowed = is_allowed and is_theirs
    is_correspondent = is_theirs and is_protected(written, tally)
    has_wide_block = any(key in book for key in _wide_block_keys(facts))
    return Reputation(
        is_blocked=(has_wide_block and not (is_allowed or is_correspondent))
        or any(_is_blocked(each, book, has_failed) for each in _listable(facts)),
        is_allowed=is_allowed,
        is_correspondent=is_correspondent,
        is_own_bounce=bool(facts.returned) and ID + facts.returned in book,
        is_repeat_spammer=not tally.kept
        and _junkings(tally, bool(written)) >= tuning.REPEAT_SPAMMER_JUNKINGS,
        signs=(*filter(flags.get, flags), *signs_of_past(past), *facts.signs),
        past=past,
        sender=sender,
        origin=origin,
        imitated=facts.sender if flags[Sign.FORGED] else "",
    )


def _is_stranger(facts: Facts, reputation: Reputation, book: Mapping[str, Row]) -> bool:
    """Say whether the owner knows nothing good of a sender. Only such a one can be an imitator."""
    is_known = TO + facts.sender in book or OWN + facts.sender in book
    has_kept_mail = reputation.past.kept or _past(book, facts.origin).kept
    return not (is_known or has_kept_mail or reputation.is_allowed or reputation.imitated)


def _origin_on_a_list(facts: Facts) -> str:
    """Name a sender's posts to a list that breaks DMARC, which can earn a past of their own."""
    return f"{facts.sender} on {facts.list_id}"


def _tally(book: Mapping[str, Row], sender: str) -> Tally:
    row = book.get(FROM + short_hash(sender))
    return row if isinstance(row, Tally) else Tally()


def _past(book: Mapping[str, Row], origin: str) -> Past:
    row = book.get(PAST + short_hash(origin))
    return row if isinstance(row, Past) else Past()


def _junkings(tally: Tally, is_correspondent: bool) -> int:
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


def _listable(facts: Facts) -> tuple[str, ...]:
    return (facts.sender,) if facts.sender else facts.senders


@memo(1 << 15)
def _list_keys(address: str) -> list[str]:
    """List the entries that cover an address, the most exact first, as that outranks the rest."""
    covering = (address, addresses.without_tag(address), *addresses.domains_of(address)[:-1])
    return [LIST + each for each in covering] if address else []


@lru_cache(maxsize=32)
def _wide_block_keys(facts: Facts) -> list[str]:
    """List the entries that could block a message by its sender's suffix, or by its recipient."""
    suffixes = [each for sender in facts.senders for each in addresses.domains_of(sender)[1:][-3:]]
    recipients = {*facts.recipients, *map(addresses.without_tag, facts.recipients)}
    return [LIST + SUFFIX + x for x in suffixes] + [LIST + RECIPIENT + x for x in recipients]


def _listed(address: str, book: Mapping[str, Row]) -> list[str]:
    rows = map(book.get, _list_keys(address))
    return [row.text for row in rows if isinstance(row, Note)]


def _is_blocked(address: str, book: Mapping[str, Row], has_failed: bool) -> bool:
    """Say whether the most exact entry blocks it. If DMARC failed, any block applies."""
    listed = _listed(address, book)
    return BLOCK in (listed if has_failed else listed[:1])
