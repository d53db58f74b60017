"""Gather the evidence on each message of a batch, and have verdict.py decide on it once."""

from collections.abc import Sequence

from spamnb.config import Scoring
from spamnb.errors import NoModel
from spamnb.labels import SPAM, UNSURE
from spamnb.model.address_book import AddressBook
from spamnb.model.score import near_copies
from spamnb.model.score.counts import Counts
from spamnb.model.score.over_site import SiteScorer
from spamnb.model.score.scorers import Scorer, scorer_for
from spamnb.model.score.verdict import Evidence, Judgement, Opinion, decide, leaning
from spamnb.model.table import Table
from spamnb.reading.document import Document
from spamnb.senders.reputation import Reputation, is_own_digest
from spamnb.store import Store


def score_batch(
    batch: Sequence[Document], own: Counts, site: Counts | None, settings: Scoring
) -> list[Judgement]:
    """Judge a batch of all mail or all texts, by a model and any site model under it."""
    table = own.table(batch, settings)
    site_table = site.table(batch, settings) if site else None
    scorer = _scorer(own, table, site, site_table, settings)

    # Who sent each
    senders = _reputations(batch, own.store, table, settings)
    if site and site_table:
        at_site = _reputations(batch, site.store, site_table, settings)
        senders = list(map(Reputation.over, senders, at_site))

    # What its words say
    opinions = scorer.opinions([each.bag for each in batch], [each.signs for each in senders])
    visible = _worse_without_hidden_text(batch, opinions, senders, scorer, own.store, settings)

    # What a person said of mail like it
    copied = near_copies.labels_copied(batch, opinions, scorer, own.store, settings)
    visible = {number: opinion for number, opinion in visible.items() if number not in copied}

    return [
        decide(
            Evidence(
                visible.get(number, opinions[number]),
                settings,
                document.is_text,
                senders[number],
                is_own_digest(document.facts, table.summary.name),
                copied.get(number),
                ignores_hidden_text=number in visible,
            )
        )
        for number, document in enumerate(batch)
    ]


def scorer_of(
    document: Document, own: Counts, site: Counts | None, settings: Scoring
) -> Scorer | SiteScorer:
    """Return a scorer that holds just one message's tokens, and so can explain its score."""
    site_table = site.table([document], settings) if site else None
    return _scorer(own, own.table([document], settings), site, site_table, settings)


def _scorer(
    own: Counts, table: Table, site: Counts | None, site_table: Table | None, settings: Scoring
) -> Scorer | SiteScorer:
    if site_table and site_table.is_stored:
        return SiteScorer(table, site_table, settings)
    if table.is_stored:
        return scorer_for(table, settings)
    raise NoModel.at(*(each.store.name for each in (own, site) if each))


def _reputations(
    batch: Sequence[Document], store: Store, table: Table, settings: Scoring
) -> list[Reputation]:
    facts = [document.facts for document in batch]
    return AddressBook(store).reputations(facts, settings.authserv_id, table.book)


def _worse_without_hidden_text(
    batch: Sequence[Document],
    opinions: Sequence[Opinion],
    senders: Sequence[Reputation],
    scorer: Scorer | SiteScorer,
    store: Store,
    settings: Scoring,
) -> dict[int, Opinion]:
    """Return, by position, the opinions of visible text that are worse than those of all the text.

    Text that may be hidden can count against a message, but never for it, unless a person has
    singled that message out as good.
    """

    def suspicion(opinion: Opinion) -> tuple[bool, bool, float]:
        lean = leaning(opinion, settings)
        return lean == SPAM, lean == UNSURE, opinion.probability

    bags = {number: each.visible_bag for number, each in enumerate(batch) if each.visible_bag}
    if not bags or SPAM not in opinions[0].chances:
        return {}
    visible = scorer.opinions(list(bags.values()), [senders[number].signs for number in bags])
    worse = {
        number: opinion
        for number, opinion in zip(bags, visible, strict=True)
        if suspicion(opinion) > suspicion(opinions[number])
    }
    turned = [n for n in worse if leaning(worse[n], settings) != leaning(opinions[n], settings)]
    taught = store.entries([batch[number].identity for number in turned]) if turned else {}
    for number in turned:
        entry = taught.get(batch[number].identity)
        if entry and entry.firm and entry.label != SPAM:
            del worse[number]
    return worse
