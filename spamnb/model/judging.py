"""Gather all that bears on a batch: its words, senders and near copies, and what is seen."""

from collections.abc import Sequence

from spamnb import tuning
from spamnb.config import Scoring
from spamnb.labels import SPAM
from spamnb.model import copies
from spamnb.model.book import Book
from spamnb.model.scoring import Scorer
from spamnb.model.table import Table
from spamnb.model.verdict import Judgement
from spamnb.senders.standing import Standing, digest_password
from spamnb.store import Store
from spamnb.text.bag import Bag
from spamnb.text.document import Document
from spamnb.text.sender import digest


def judge(
    store: Store, table: Table, scoring: Scoring, batch: Sequence[Document]
) -> list[Judgement]:
    """`table` holds the batch's tokens, and its rows of the address book."""
    bags, is_text = [each.bag for each in batch], any(each.is_text for each in batch)
    scorer, standings = Scorer(table, scoring), _standings(store, table, scoring, batch)
    judged = scorer.judge(bags, is_text=is_text, standings=standings)
    if is_text:
        return judged
    if scoring.model == "margin" and (near := _near_copies(store, table, bags, judged)):
        judged = scorer.judge(bags, is_text=False, standings=standings, near_copies=near)
    worse = _without_doubtful_text(store, scorer, batch, standings, judged)
    return [worse.get(number, each) for number, each in enumerate(judged)]


def _standings(
    store: Store, table: Table, scoring: Scoring, batch: Sequence[Document]
) -> list[Standing]:
    facts, password = [each.facts for each in batch], digest(digest_password(table.summary.name))
    found = Book(store).standings(facts, scoring.authserv_id, table.book)
    return [
        Standing(is_allowed=True) if own and password in own.parents else standing
        for own, standing in zip(facts, found, strict=True)
    ]


def _near_copies(store: Store, table: Table, bags: list[Bag], judged: list[Judgement]) -> set[int]:
    suspects = [n for n, bag in enumerate(bags) if copies.may_copy_spam(table, bag, judged[n])]
    if not suspects:
        return set()
    junked = [entry for entry in store.all_entries() if entry.firm and entry.label == SPAM]
    latest = sorted(junked, key=lambda entry: entry.time)[-tuning.NEAR_COPY_LESSONS :]
    spam = list(map(Bag.unpack, store.bags([entry.identity for entry in latest]).values()))
    return {n for n in suspects if copies.copies_one_of(table, bags[n], judged[n], spam)}


def _without_doubtful_text(
    store: Store,
    scorer: Scorer,
    batch: Sequence[Document],
    standings: list[Standing],
    judged: list[Judgement],
) -> dict[int, Judgement]:
    """Such text may count against a message, never for it.

    So return the judgements without it, where those are worse, unless a person said otherwise.
    """
    seen = {number: each.surely_seen for number, each in enumerate(batch) if each.surely_seen}
    if not seen or SPAM not in judged[0].chances:
        return {}
    again = scorer.judge(list(seen.values()), is_text=False, standings=[standings[n] for n in seen])
    worse = {n: j for n, j in zip(seen, again, strict=True) if j.severity > judged[n].severity}
    changed = {batch[n].identity: n for n in worse if worse[n].verdict != judged[n].verdict}
    for identity, entry in store.entries(list(changed)).items() if changed else ():
        if entry.firm and entry.label != SPAM:
            del worse[changed[identity]]
    return {number: each._replace(ignores_doubtful=True) for number, each in worse.items()}
