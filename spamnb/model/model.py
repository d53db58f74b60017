"""An open model: what it knows, its verdicts, and its lessons."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from itertools import chain
from typing import NamedTuple, Self

from spamnb.config import Scoring
from spamnb.errors import InputError, NoModel
from spamnb.labels import HAM, MOST_LABELS, SPAM
from spamnb.model.address_book import AddressBook
from spamnb.model.learn import bulk, lessons, refit, refresh
from spamnb.model.learn.attribution import Attribution
from spamnb.model.learn.lessons import Lesson
from spamnb.model.ledger import readable_bags, stored_bags
from spamnb.model.score.batch import score_batch, scorer_of
from spamnb.model.score.counts import Counts
from spamnb.model.score.over_site import SiteScorer
from spamnb.model.score.scorers import Shares, shortfall
from spamnb.model.score.verdict import Judgement
from spamnb.model.summary import Summary
from spamnb.model.table import NO_KEYS, Table
from spamnb.reading.document import Document, read, tokens_of
from spamnb.reading.message import Content, unwrap
from spamnb.slicing import sliced
from spamnb.store import Entry, is_same_place
from spamnb.store.opening import open_store
from spamnb.text.bag import Bag, spelt

_LOOKED_UP_AT_ONCE = 400


class Explanation(NamedTuple):
    judgement: Judgement
    shares: list[tuple[str, float]]  # of the score, for each token; the largest first
    of_the_site: dict[str, float] = {}  # the site model's part of each share


class Model:
    """A model at a path or URL. It holds no counts between calls, so it sees what others teach.

    Verdicts also draw on the site model that `scoring` names. Nothing here changes that one.
    """

    def __init__(
        self,
        db: str,
        scoring: Scoring | None = None,
        *,
        timeout: float = 300,
        small_cache: bool = False,
    ) -> None:
        """It waits `timeout` seconds for another writer."""
        self.store = open_store(db, timeout=timeout, small_cache=small_cache)  # for model/ alone
        self.scoring = scoring or Scoring()
        self.book = AddressBook(self.store)
        self.location = self.store.name  # safe to show: it holds no password
        self.batch_size = self.store.batch_size  # lessons that one transaction holds
        self._timeout = timeout
        self._counts = Counts(self.store)
        self.site = self._open_site()

    def _open_site(self) -> "Model | None":
        if not self.scoring.site_db:
            return None
        site = Model(
            self.scoring.site_db, self.scoring._replace(site_db=None), timeout=self._timeout
        )
        return None if is_same_place(site.location, self.location) else site

    def with_settings(self, scoring: Scoring) -> "Model":
        """Return this model on the same connection, but with an account's own settings."""
        other = copy(self)
        other.scoring = scoring
        if scoring.site_db != self.scoring.site_db:
            other.site = other._open_site()
        return other

    @property
    def shared_site(self) -> "Model | None":
        """The site model of those `beside` this one. It may be this one, which then has none."""
        return self.site or (self if self.scoring.site_db else None)

    def beside(self, db: str) -> "Model":
        """Open one of many other models, which shares this one's settings and site model."""
        other = Model(db, self.scoring._replace(site_db=None), timeout=0, small_cache=True)
        other.scoring = self.scoring
        other.site = self.shared_site
        return other

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self, *, with_site: bool = True) -> None:
        """Close the connection until it is next needed.

        While it is open, a stale write-ahead log would damage a model put in its place.
        """
        self.store.close()
        if self.site and with_site:
            self.site.release()

    # What it knows

    def summary(self) -> Summary:
        return Table.load(self.store, NO_KEYS).summary

    def labels(self) -> dict[str, int]:
        """Count the messages of each label. One that only the site model has counts 0."""
        at_site = dict.fromkeys(self.site.labels(), 0) if self.site else {}
        return dict(sorted((at_site | self.summary().learned()).items()))

    def name(self) -> str:
        """Return what tells this model from an earlier one at the same place, or "" if none is."""
        table = Table.load(self.store, NO_KEYS)
        return table.summary.name if table.is_stored else ""

    def require(self) -> None:
        """Raise NoModel if nothing was ever stored. A damaged model passes."""
        if not self.store.snapshot(NO_KEYS).summary and not any(self.all_entries()):
            raise NoModel.at(self.location)

    def shortfall(self) -> str:
        """Say what it lacks before mail gets a verdict, or "" if it or its site model is ready."""
        needs = shortfall(self.summary(), self.scoring)
        return "" if self.site and not self.site.shortfall() else needs

    def entries(self, identities: Sequence[str]) -> dict[str, Entry]:
        return self.store.entries(identities) if identities else {}

    def all_entries(self) -> Iterator[Entry]:
        return self.store.all_entries()

    def bags(self, identities: Sequence[str]) -> dict[str, Bag]:
        return stored_bags(self.store, identities)

    def doubted(self) -> list[Entry]:
        """List the entries whose labels the last refit set aside."""
        if not any(self.summary().doubted):
            return []
        return list(self.store.all_entries(only_doubted=True))

    def stale(self) -> list[str]:
        """List the messages that an older tokenizer read."""
        return [entry.identity for entry in self.all_entries() if refresh.is_stale(entry)]

    # Verdicts

    def judge(self, batch: Sequence[Document]) -> list[Judgement]:
        """Give each a verdict. The batch is either all mail or all texts."""
        return score_batch(batch, self._counts, self._site_counts(), self.scoring)

    def judge_one(self, content: Content) -> Judgement:
        return self.judge(read([unwrap(content)]))[0]

    def judge_learned(self, identities: Sequence[str]) -> dict[str, Judgement]:
        """Judge messages from their stored tokens. A doubted one has no part in its own score."""
        bags = readable_bags(self.store, identities)
        batch = [Document(identity, bag) for identity, bag in bags.items()]
        return dict(zip(bags, self.judge(batch), strict=True))

    def explain(self, content: Content, label: str | None = None) -> Explanation:
        """Judge a message, and split its score, or else a label's, among its tokens."""
        if label and label not in (labels := self.labels()):
            raise InputError(f"{label} is no label here; use one of: {', '.join(labels)}")
        message = unwrap(content)
        [document] = read([message])
        [judgement] = self.judge([document])
        scorer = scorer_of(document, self._counts, self._site_counts(), self.scoring)
        spellings = spelt(tokens_of(message))

        def named(shares: Shares) -> dict[str, float]:
            return {spellings[k] if isinstance(k, int) else k: n for k, n in shares.items()}

        shares = named(scorer.shares(document.bag, judgement.signs, label))
        ranked = sorted(shares.items(), key=lambda term: (-term[1], term[0]))
        at_site = {}
        if isinstance(scorer, SiteScorer):
            at_site = named(scorer.site_shares(document.bag, (), label))
        return Explanation(judgement, [term for term in ranked if term[1]], at_site)

    def preload(self, messages: int) -> None:
        """Prepare to judge about so many. From then on it may not see new lessons."""
        self._counts.preload(messages)
        if self.site:
            self.site.preload(messages)

    def keep_counts(self) -> None:
        """Prepare to judge for a long time, a few messages at once. It still sees new lessons."""
        self._counts.keep()
        if self.site:
            self.site.keep_counts()

    def holding_site(self, batch: Sequence[Document]) -> AbstractContextManager[bool]:
        """Fetch the site's counts once, for the models `beside` this one to judge parts of a batch.

        It gives false if a site model is named but missing.
        """
        site = self.shared_site
        return site._counts.holding(batch, self.scoring) if site else nullcontext(True)

    def _site_counts(self) -> Counts | None:
        return self.site._counts if self.site else None

    # Lessons

    def teach(self, batch: Sequence[Lesson]) -> list[str]:
        """Apply some lessons in order, and return the outcome of each."""
        batch = list(self._within_label_limit(batch))
        with self._senders() as senders:
            return lessons.teach(self.store, senders.complete(batch), is_over_site=bool(self.site))

    def teach_in_bulk(self, given: Iterable[Lesson]) -> bulk.Intake:
        """As `teach`, for any number of lessons of one source."""
        given = self._within_label_limit(given)
        with self._senders(is_empty=not self.name()) as senders:
            given = chain.from_iterable(map(senders.complete, sliced(given, _LOOKED_UP_AT_ONCE)))
            return bulk.teach(self.store, given, is_over_site=bool(self.site))

    def undo(
        self, identities: Sequence[str], earlier: Mapping[str, tuple[str | None, bool, bool]] = {}
    ) -> None:
        """Take back each message's last lesson, so that it has its earlier label, or none.

        The ledger remembers one label back. `earlier` gives another, and if it was firm or doubted.
        """
        for identity, entry in self.entries(identities).items():
            remembered = entry.earlier, bool(entry.earlier_firm), False
            label, firm, doubted = earlier.get(identity, remembered)
            if entry.label:
                steps = [Lesson(identity, None, reason=lessons.BY_UNDO)]
                if label:
                    steps.append(steps[0]._replace(label=label, firm=firm, doubted=doubted))
                self.teach(steps)

    def refresh(self, batch: Sequence[Document]) -> int:
        """Replace the stale bags of these messages, and return how many there were."""
        with self._senders() as senders:
            readings = senders.complete([lessons.lesson_of(each, None) for each in batch])
            return refresh.refresh(self.store, readings)

    def refit(self, alpha: float | None = None) -> None:
        """Work out the weights, the doubts and the calibration afresh from the ledger."""
        refit.refit(self.store, alpha)

    def refit_if_due(self, *, is_upkeep: bool = False) -> bool:
        """Refit if enough has changed. Upkeep, for which nobody waits, needs less reason."""
        summary = self.summary()
        is_due = summary.upkeep_is_due() if is_upkeep else summary.refit_is_due()
        if is_due:
            self.refit()
        return is_due

    def _within_label_limit(self, given: Iterable[Lesson]) -> Iterator[Lesson]:
        """Pass lessons on, but raise InputError at a new label for which there is no room."""
        known = {None, SPAM, HAM}
        for lesson in given:
            if lesson.label not in known:
                known.update(self.summary().learned())
            if lesson.label not in known and len(known - {None, SPAM, HAM}) >= MOST_LABELS:
                raise InputError(
                    f"a model holds at most {MOST_LABELS:,} labels besides spam and ham; "
                    f"check that {lesson.label} is a label, and not an id or a text"
                )
            known.add(lesson.label)
            yield lesson

    def _senders(self, *, is_empty: bool = False) -> Attribution:
        return Attribution(self.store, self.scoring.authserv_id, is_empty=is_empty)
