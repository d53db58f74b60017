"""The address book as its owner reads it: who is listed, and how each correspondent stands."""

from typing import NamedTuple

from spamnb.journal import search
from spamnb.model.model import Model
from spamnb.senders import ALLOW, BLOCK, LIST, NAME, OWN, TO, Note
from spamnb.senders.facts import Facts
from spamnb.senders.origins import origin_of
from spamnb.senders.reputation import keys_for

CORRESPONDENTS = "people"


class Person(NamedTuple):
    """An entry on a list, or someone whom the owner wrote to or as."""

    address: str  # or the entry's pattern
    name: str = ""
    is_own: bool = False


def matching(model: Model, typed: str) -> dict[str, list[Person]]:
    """Return the allowed, the blocked and the correspondents that a search finds, in order."""
    wanted = search.terms(typed)
    found: dict[str, list[Person]] = {ALLOW: [], BLOCK: [], CORRESPONDENTS: []}
    for key, note in model.book.people().items():
        _, _, address = key.partition(":")
        if key.startswith(LIST):
            kind, person = note.text, Person(address)
        else:
            kind, person = CORRESPONDENTS, Person(address, note.text, key.startswith(OWN))
        if not wanted or search.matches(wanted, f"{person.address} {person.name}"):
            found[kind].append(person)
    return {kind: sorted(people) for kind, people in found.items()}


def standings(model: Model, people: list[Person]) -> list[str]:
    """Say how mail from each person would be treated, and by which entry if one decides it."""
    addresses = [each.address for each in people]
    senders = [Facts((each,), sender=each, origin=origin_of(each)) for each in addresses]
    entries = [[key for key in keys_for(facts) if key.startswith(LIST)] for facts in senders]
    listed = model.book.rows({key for keys in entries for key in keys})
    found = []
    reputations = model.book.reputations(senders, None)
    for person, keys, reputation in zip(people, entries, reputations, strict=True):
        if reputation.is_blocked or reputation.is_allowed:
            kind = BLOCK if reputation.is_blocked else ALLOW
            entry = next(key for key in keys if getattr(listed.get(key), "text", "") == kind)
            pattern = search.readable_domains(entry.removeprefix(LIST))
            found.append(f"{kind}ed, by the entry {pattern}")
        elif person.is_own:
            found.append("your own address; not protected, since spam forges it")
        elif reputation.is_correspondent:
            found.append("protected")
        else:
            found.append("not protected: you junked their mail")
    return found


def notes_on(model: Model, address: str) -> dict[str, Note]:
    """Return the book's notes on an address, by which erasing it can be undone."""
    rows = model.book.rows(kind + address for kind in (LIST, TO, OWN))
    notes = {key: row for key, row in rows.items() if isinstance(row, Note)}
    return notes | {
        key: note for key, note in model.book.notes(NAME).items() if note.text == address
    }
