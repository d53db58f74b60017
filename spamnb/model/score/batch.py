"""Gather all that bears on a batch: its words, senders and near copies, and what is seen."""

from collections.abc import Sequence

from spamnb import tuning
from spamnb.config import Scoring
from spamnb.errors import NoModel
from spamnb.labels import SPAM
from spamnb.model.address_book import AddressBook, keys_of
from spamnb.model.ledger import whole_bags
from spamnb.model.score import near_copies
from spamnb.model.score.counts import Counts
from spamnb.model.score.over_site import SITE, SiteScorer
from spamnb.model.score.scorers import Scorer
from spamnb.model.score.verdict import Judgement
from spamnb.model.table import CORRECTIONS
from spamnb.reading.document import Document
from spamnb.senders.facts import short_hash
from spamnb.senders.reputation import Reputation, digest_message_id
from spamnb.text.bag import Bag


class BatchScorer:
    """One batch, of all mail or all texts, before a model and any site model under it."""

    def __init__(
        self, own: Counts, site: Counts | None, scoring: Scoring, batch: Sequence[Document]
    ) -> None:
        self._store = own.store
        self._scoring = scoring
        self._batch = batch
        self._bags = [d.bag for d in batch]
        self._is_text = any(d.is_text for d in batch)
        self._table = own.table(batch, scoring)
        shared = site and site.table(batch, scoring)
        self._standings = self._own_standings()
        self._scorer: Scorer | SiteScorer
        if site and shared and shared.is_stored:
            self._scorer = SiteScorer(self._table, shared, scoring)
            facts = [each.facts for each in batch]
            # The server fetches the site's rows for many users' mail at once.
            rows = {key: shared.book[key] for key in keys_of(facts) if key in shared.book}
            at_site = AddressBook(site.store).standings(facts, scoring.authserv_id, rows)
            self._standings = list(map(Reputation.over, self._standings, at_site))
        elif self._table.is_stored:
            self._scorer = Scorer(self._table, scoring)
        else:
            raise NoModel.at(*(each.store.name for each in (own, site) if each))

    def judgements(self) -> list[Judgement]:
        scorer = self._scorer
        bags = self._bags
        standings = self._standings
        judged = scorer.judge(bags, is_text=self._is_text, standings=standings)
        if isinstance(scorer, SiteScorer):
            copied = self._copies_of_corrections(scorer.own, judged)
        else:
            copied = self._copies_of_spam(judged)
        if copied:
            judged = scorer.judge(bags, is_text=self._is_text, standings=standings, copied=copied)
        worse = self._without_doubtful_text(judged)
        return [worse.get(number, each) for number, each in enumerate(judged)]

    def shares(self, judged: Judgement) -> tuple[dict[int | str, float], dict[int | str, float]]:
        """Split the only message's score among token keys and named terms; then the site's part."""
        [bag] = self._bags
        scorer = self._scorer
        shares, terms = scorer.explain(bag)
        terms |= scorer.terms(Reputation(signs=judged.signs))
        whole = dict(zip(bag.keys.tolist(), shares.tolist(), strict=True)) | terms
        if not isinstance(scorer, SiteScorer):
            return whole, {}
        shares, terms = scorer.part_of(SITE, bag)
        return whole, dict(zip(bag.keys.tolist(), shares.tolist(), strict=True)) | terms

    def _own_standings(self) -> list[Reputation]:
        facts = [each.facts for each in self._batch]
        table = self._table
        found = AddressBook(self._store).standings(facts, self._scoring.authserv_id, table.book)
        password = short_hash(digest_message_id(table.summary.name))
        return [
            Reputation(is_allowed=True) if own and password in own.parents else standing
            for own, standing in zip(facts, found, strict=True)
        ]

    def _copies_of_spam(self, judged: list[Judgement]) -> dict[int, str]:
        if self._is_text or self._scoring.model != "margin":
            return {}
        table = self._table
        bags = self._bags
        suspects = [
            n for n, bag in enumerate(bags) if near_copies.may_copy_spam(table, bag, judged[n])
        ]
        spam = self._latest_firm(SPAM) if suspects else []
        return {
            n: SPAM
            for n in suspects
            if near_copies.copies_one_of(table, bags[n], SPAM, spam, scores_alike=judged[n].ready)
        }

    def _copies_of_corrections(self, own: Scorer, judged: list[Judgement]) -> dict[int, str]:
        """No lesson can press the site's score, so the user's word overrules it."""
        table = self._table
        bags = self._bags
        copied = {}
        for label in own.labels:
            suspects = [
                n
                for n, bag in enumerate(bags)
                if judged[n].verdict != label
                and near_copies.is_covered(table, bag, label, CORRECTIONS)
            ]
            if not suspects:
                continue
            taught = self._store.entries([self._batch[n].identity for n in suspects])
            originals = self._latest_firm(label)
            alone = own.judge(bags, is_text=False)
            for n in suspects:
                alike = alone[n].verdict == label
                if (entry := taught.get(self._batch[n].identity)) and entry.firm and entry.label:
                    copied[n] = entry.label
                elif near_copies.copies_one_of(
                    table, bags[n], label, originals, scores_alike=alike
                ):
                    copied[n] = label
        return copied

    def _latest_firm(self, label: str) -> list[Bag]:
        firm = [entry for entry in self._store.all_entries() if entry.firm and entry.label == label]
        latest = sorted(firm, key=lambda entry: entry.time)[-tuning.NEAR_COPY_LESSONS :]
        return list(whole_bags(self._store, [each.identity for each in latest]).values())

    def _without_doubtful_text(self, judged: list[Judgement]) -> dict[int, Judgement]:
        """Such text may count against a message, never for it.

        So return the judgements without it, where those are worse, unless a person said otherwise.
        """
        batch = self._batch
        seen = {n: each.visible_bag for n, each in enumerate(batch) if each.visible_bag}
        if not seen or SPAM not in judged[0].chances:
            return {}
        standings = [self._standings[number] for number in seen]
        again = self._scorer.judge(list(seen.values()), is_text=False, standings=standings)
        worse = {n: j for n, j in zip(seen, again, strict=True) if j.severity > judged[n].severity}
        changed = {batch[n].identity: n for n in worse if worse[n].verdict != judged[n].verdict}
        for identity, entry in self._store.entries(list(changed)).items() if changed else ():
            if entry.firm and entry.label != SPAM:
                del worse[changed[identity]]
        return {number: each._replace(ignores_hidden_text=True) for number, each in worse.items()}
