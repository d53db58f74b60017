"""The one door to a model: every command, the daemon and the server go through it.

What only teaching and upkeep need is imported late, to keep the pipe filter's start short.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from typing import TYPE_CHECKING, NamedTuple, Self

from spamnb.config import Scoring
from spamnb.errors import NoModel
from spamnb.model.address_book import AddressBook
from spamnb.model.ledger import stored_bags, whole_bags
from spamnb.model.score.batch import BatchScorer
from spamnb.model.score.counts import Counts
from spamnb.model.score.scorers import shortfall
from spamnb.model.score.verdict import Judgement
from spamnb.model.summary import Summary
from spamnb.model.table import NO_KEYS, Table
from spamnb.reading.document import Document, read, tokens_of
from spamnb.reading.message import Content, unwrap
from spamnb.senders.facts import short_hash
from spamnb.store import IN_MEMORY, Entry, is_same_place, open_store
from spamnb.text.bag import Bag, spelt

if TYPE_CHECKING:
    from spamnb.model.admin.check import Findings
    from spamnb.model.admin.estimate import Estimate
    from spamnb.model.learn.bulk import Intake
    from spamnb.model.learn.lessons import Lesson


class Explanation(NamedTuple):
    judgement: Judgement
    shares: list[tuple[str, float]]  # of the score, for each token; the largest first
    of_the_site: dict[str, float] = {}  # the site model's part of each share


class Model:
    """Holds no counts between calls, so it always sees what other processes have taught.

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
        self._store = open_store(db, timeout=timeout, small_cache=small_cache)
        self.scoring = scoring or Scoring()
        self.book = AddressBook(self._store)
        self.location = self._store.name  # safe to show: it holds no password
        self.batch_size = self._store.batch_size  # lessons that one transaction holds
        self._counts = Counts(self._store)
        self._site = None
        if self.scoring.site_db:
            site = open_store(self.scoring.site_db, timeout=timeout)
            self._site = None if is_same_place(site.name, self.location) else Counts(site)

    def beside(self, db: str) -> "Model":
        """Open one of many users' models, which shares this one's settings and site model."""
        other = Model(db, self.scoring._replace(site_db=None), timeout=0, small_cache=True)
        other._site = self._site
        return other

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self, *, with_site: bool = True) -> None:
        """Close the connection until it is next needed.

        While it is open, a stale write-ahead log would damage a model put in its place.
        """
        self._store.close()
        if self._site and with_site:
            self._site.store.close()

    # What it knows

    def summary(self) -> Summary:
        return Table.load(self._store, NO_KEYS).summary

    def name(self) -> str:
        """Return what tells this model from an earlier one at the same place, or "" if none is."""
        table = Table.load(self._store, NO_KEYS)
        return table.summary.name if table.is_stored else ""

    def require(self) -> None:
        """Refuse to go on if nothing was ever stored. A damaged model passes."""
        if not self._store.snapshot(NO_KEYS).summary and not any(self.all_entries()):
            raise NoModel.at(self.location)

    def shortfall(self) -> str:
        """Say what it lacks before mail gets a verdict, or "" if it is ready."""
        needs = shortfall(self.summary(), self.scoring)
        site = self.site()
        return "" if site and not shortfall(site.summary(), self.scoring) else needs

    def site(self) -> "Model | None":
        """Return the site model alone, on the connection that this one holds."""
        if not self._site:
            return None
        site = copy(self)
        site._store = self._site.store
        site._counts = self._site
        site._site = None
        site.location = site._store.name
        site.book = AddressBook(site._store)
        return site

    def entries(self, identities: Sequence[str]) -> dict[str, Entry]:
        return self._store.entries(identities) if identities else {}

    def all_entries(self) -> Iterator[Entry]:
        return self._store.all_entries()

    def bags(self, identities: Sequence[str]) -> dict[str, Bag]:
        return stored_bags(self._store, identities)

    def doubted(self) -> list[Entry]:
        return (
            list(self._store.all_entries(only_doubted=True)) if any(self.summary().doubted) else []
        )

    def outlook(self) -> "Estimate | None":
        """Estimate its catch and loss, if it is a margin model that is ready to call spam."""
        from spamnb.model.admin.estimate import estimate

        is_margin = self.scoring.model == "margin"
        is_ready = not shortfall(self.summary(), self.scoring)
        return estimate(self._store, self.scoring) if is_margin and is_ready else None

    # Verdicts

    def judge(self, batch: Sequence[Document]) -> list[Judgement]:
        """The batch is either all mail or all texts."""
        return self._hearing(batch).judgements()

    def holding_site(self, batch: Sequence[Document]) -> AbstractContextManager[bool]:
        """Fetch the site's counts once, for the models `beside` this one to judge parts of it.

        It gives false if a site model is named but missing.
        """
        return self._site.holding(batch, self.scoring) if self._site else nullcontext(True)

    def preload(self, messages: int) -> None:
        """Prepare to judge about so many. From then on it may not see new lessons."""
        for counts in filter(None, (self._counts, self._site)):
            counts.preload(messages)

    def judge_one(self, content: Content) -> Judgement:
        return self.judge(read([unwrap(content)]))[0]

    def judge_learned(self, identities: Sequence[str]) -> dict[str, Judgement]:
        """Judge messages from their stored tokens. A doubted one has no part in its own score."""
        bags = whole_bags(self._store, identities)
        batch = [Document(identity, bag) for identity, bag in bags.items()]
        return dict(zip(bags, self.judge(batch), strict=True))

    def explain(self, content: Content) -> Explanation:
        message = unwrap(content)
        [document] = read([message])
        names = spelt(tokens_of(message))
        [judgement] = (hearing := self._hearing([document])).judgements()
        if judgement.ignores_hidden_text and document.visible_bag:
            hearing = self._hearing([document._replace(bag=document.visible_bag)])
        whole, of_the_site = (
            {names[key] if isinstance(key, int) else key: share for key, share in each.items()}
            for each in hearing.shares(judgement)
        )
        ranked = sorted((term for term in whole.items() if term[1]), key=lambda t: (-t[1], t[0]))
        return Explanation(judgement, ranked, of_the_site)

    # Lessons and upkeep

    def teach(self, batch: "Sequence[Lesson]") -> list[str]:
        from spamnb.model.learn import lessons

        return lessons.teach(self._store, list(map(self._attributed, batch)))

    def take_in(self, given: "Iterable[Lesson]") -> "Intake":
        from spamnb.model.learn.bulk import take_in

        return take_in(self._store, map(self._attributed, given))

    def stale(self) -> list[str]:
        """List the messages that an older tokenizer read."""
        from spamnb.model.learn.refresh import is_stale

        return [entry.identity for entry in self.all_entries() if is_stale(entry)]

    def refresh(self, batch: Sequence[Document]) -> int:
        from spamnb.model.learn.lessons import lesson_of
        from spamnb.model.learn.refresh import refresh

        return refresh(self._store, [self._attributed(lesson_of(each, None)) for each in batch])

    def undo(self, identities: Sequence[str]) -> list[Entry | None]:
        from spamnb.model.learn import lessons

        return lessons.undo(self._store, identities)

    def refit(self, alpha: float | None = None) -> None:
        from spamnb.model.learn.refit import refit

        refit(self._store, alpha)

    def refit_if_due(self, *, is_upkeep: bool = False) -> bool:
        """Upkeep, for which nobody waits, also brings the first release's fit up to date."""
        summary = self.summary()
        if is_due := summary.refit_is_due() or (is_upkeep and summary.is_from_format_1):
            self.refit()
        return is_due

    def expire(self, *, keep: int | None, age: float | None = None) -> int:
        from spamnb.model.admin.expiry import expire

        return expire(self._store, keep=keep, age=age)

    def check(self, *, repair: bool) -> "Findings":
        from spamnb.model.admin.check import check

        return check(self._store, repair=repair)

    def risks(self) -> list[str]:
        """Describe settings under which lessons could be lost or read by others."""
        return self._store.risks()

    def export(self) -> Iterator[str]:
        from spamnb.model.admin.exchange import export

        return export(self._store)

    def import_lines(self, lines: Iterable[str], where: str) -> Counter[str]:
        from spamnb.model.admin.exchange import import_lines

        return import_lines(self._store, lines, where)

    def scratch_copy(self) -> "Model":
        scratch = Model(IN_MEMORY, self.scoring._replace(site_db=None))
        scratch._site = self._site
        if self.name():
            scratch.import_lines(self.export(), self.location)
        return scratch

    def _attributed(self, lesson: "Lesson") -> "Lesson":
        """Forged mail counts neither for nor against the address that it bears."""
        facts = lesson.facts
        lesson = lesson._replace(is_over_site=bool(self._site))
        if facts and facts.sender and not facts.has_failed(self.scoring.authserv_id):
            return lesson._replace(sender=short_hash(facts.sender))
        return lesson

    def _hearing(self, batch: Sequence[Document]) -> BatchScorer:
        return BatchScorer(self._counts, self._site, self.scoring, batch)
