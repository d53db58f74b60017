"""Gather the evidence on each message of a batch, and have verdict.py decide on it once."""

from collections.abc import Sequence

from spamnb.config import Scoring
from spamnb.errors import NoModel
from spamnb.model.address_book import AddressBook
from spamnb.model.score import near_copies
from spamnb.model.score.counts import Counts
from spamnb.model.score.over_site import SiteScorer
from spamnb.model.score.scorers import Scorer, scorer_for
from spamnb.model.score.verdict import Evidence, Judgement, decide
from spamnb.model.table import Table
from spamnb.reading.document import Document
from spamnb.senders.reputation import Reputation, is_own_digest


def score_batch(
    batch: Sequence[Document], own: Counts, site: Counts | None, settings: Scoring
) -> list[Judgement]:
    """Judge a batch of all mail or all texts, by a model and any site model under it."""
    table = own.table(batch, settings)
    site_table = site.table(batch, settings) if site else None
    scorer = _scorer(own, table, site, site_table, settings)

    # Who sent each
    facts = [document.facts for document in batch]
    trusted = settings.authserv_id
    senders = AddressBook(own.store).reputations(facts, trusted, table.book)
    if site and site_table:
        at_site = AddressBook(site.store).reputations(
            facts, trusted, site_table.book, finds_imitations=False
        )
        senders = list(map(Reputation.over, senders, at_site))

    # What its words and signs say
    opinions = scorer.opinions([each.bag for each in batch], [each.signs for each in senders])
    evidence = [
        Evidence(
            words, settings, each.is_text, sender, is_own_digest(each.facts, table.summary.name)
        )
        for each, words, sender in zip(batch, opinions, senders, strict=True)
    ]

    # What a person said of mail like it
    copied = near_copies.labels_copied(batch, evidence, scorer, own.store, settings)

    return [decide(each._replace(copied_label=copied.get(n))) for n, each in enumerate(evidence)]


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
