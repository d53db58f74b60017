"""How a message's sender stands with the owner, going by the address book."""

from collections.abc import Mapping
from typing import NamedTuple

from spamnb import tuning
from spamnb.senders import ALLOW, BLOCK, FROM, ID, LIST, NAME, OWN, PAST, TO, Note, Past, Row, Tally
from spamnb.senders.facts import Facts, folded_name, short_hash
from spamnb.senders.signs import Sign, Signs
from spamnb.text import addresses
from spamnb.text.memo import memo


class Reputation(NamedTuple):
    is_blocked: bool = False
    is_allowed: bool = False
    is_correspondent: bool = False
    is_repeat_spammer: bool = False
    signs: Signs = ()  # of every kind
    past: Past = Past()

    @property
    def may_be_forged(self) -> bool:
        return Sign.DMARC_FAIL in self.signs or Sign.FORGED in self.signs

    def over(self, site: "Reputation") -> "Reputation":
        """Join a user's view with the site's, whose rules hold only where the user has none."""
        has_rule = (
            self.is_blocked or self.is_allowed or self.is_correspondent or self.is_repeat_spammer
        )
        return self if has_rule else site._replace(signs=self.signs, past=self.past)


def keys_for(facts: Facts) -> list[str]:
    """List every row of the book that could bear on a message."""
    keys = [key for sender in facts.senders for key in _list_keys(sender)]
    keys += [TO + facts.sender, OWN + facts.sender, FROM + short_hash(facts.sender)]
    keys.append(PAST + short_hash(facts.origin))
    return keys + _name_keys(facts) + [ID + parent for parent in facts.parents]


def reputation_of(facts: Facts, book: Mapping[str, Row], trusted: str | None) -> Reputation:
    """Look a sender up. `trusted` is the server whose Authentication-Results are believed."""
    sender = facts.sender
    has_failed = facts.has_failed(trusted)
    tally = book.get(FROM + short_hash(sender))
    written = book.get(TO + sender)
    tally = tally if isinstance(tally, Tally) else Tally()
    past = book.get(PAST + short_hash(facts.origin))
    if has_failed or not isinstance(past, Past):  # a forgery has no claim to it
        past = Past()
    is_own = OWN + sender in book
    is_allowed = _listed(sender, book)[:1] == [ALLOW]
    is_known = is_own or is_allowed or bool(written)
    flags = {
        Sign.REPLY: any(ID + parent in book for parent in facts.parents),
        Sign.BORROWED_NAME: any(key in book for key in _name_keys(facts))
        and not (is_known or tally.kept),
        Sign.DMARC_FAIL: has_failed and not is_known,
        Sign.FORGED: has_failed and is_known,
    }
    flagged = tuple(sign for sign, is_shown in flags.items() if is_shown)
    return Reputation(
        is_blocked=any(_is_blocked(each, book, has_failed) for each in facts.senders),
        is_allowed=is_allowed and not has_failed,
        is_correspondent=is_protected(written, tally) and not (is_own or has_failed),
        is_repeat_spammer=len(tally.junked) >= tuning.REPEAT_SPAMMER_JUNKINGS
        and not (tally.kept or is_own),
        signs=flagged + signs_of_past(past) + facts.signs,
        past=past,
    )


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


@memo(1 << 15)
def _list_keys(address: str) -> list[str]:
    """List an address and its domains, the most exact first, as that one outranks the rest."""
    return [LIST + each for each in (address, *addresses.domains_of(address))] if address else []


def _listed(address: str, book: Mapping[str, Row]) -> list[str]:
    rows = map(book.get, _list_keys(address))
    return [row.text for row in rows if isinstance(row, Note)]


def _is_blocked(address: str, book: Mapping[str, Row], has_failed: bool) -> bool:
    """Say whether the most exact entry blocks it. If DMARC failed, any block applies."""
    listed = _listed(address, book)
    return BLOCK in (listed if has_failed else listed[:1])


def _name_keys(facts: Facts) -> list[str]:
    """List the rows that a sender's name could borrow from. It may also be an address."""
    if "@" in facts.name:
        return [TO + each.address for each in addresses.parsed(facts.name)[:3]]
    return [NAME + name] if (name := folded_name(facts.name)) else []
