"""The one door to a model: every command, the daemon and the server go through it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from spamnb.config import Scoring
from spamnb.errors import NoModel
from spamnb.model.scoring import Judgement, Scorer
from spamnb.model.summary import Summary
from spamnb.model.table import NO_KEYS, Table, union
from spamnb.store import open_store
from spamnb.text import bag as bags
from spamnb.text.bag import Bag, Keys
from spamnb.text.document import Content, tokens_of

if TYPE_CHECKING:
    from spamnb.model.lessons import Lesson


class Model:
    """Holds no counts between calls, so it always sees what other processes have taught."""

    def __init__(self, db: str, scoring: Scoring | None = None, *, patience: float = 300) -> None:
        self.store = open_store(db, patience=patience)
        self.scoring = scoring or Scoring()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def summary(self) -> Summary:
        return Table.load(self.store, NO_KEYS).summary

    def name(self) -> str:
        """Return what tells this model from an earlier one at the same place, or "" if none is."""
        table = Table.load(self.store, NO_KEYS)
        return table.summary.name if table.is_stored else ""

    def require(self) -> None:
        """Refuse to go on if nothing was ever stored."""
        self._table(NO_KEYS)

    def judge(self, batch: Sequence[Bag], *, is_text: bool = False) -> list[Judgement]:
        scorer = Scorer(self._table(union(bag.keys for bag in batch)), self.scoring)
        return scorer.judge(batch, is_text=is_text)

    def judge_one(self, content: Content) -> Judgement:
        return self.judge([bags.bag_of(tokens_of(content))], is_text=isinstance(content, str))[0]

    def explain(self, content: Content) -> tuple[Judgement, list[tuple[str, float]]]:
        """Return the judgement and each token's share of its score, the largest first."""
        tokens = tokens_of(content)
        names, bag = bags.spelt(tokens), bags.bag_of(tokens)
        scorer = Scorer(self._table(bag.keys), self.scoring)
        shares, terms = scorer.explain(bag)
        for key, share in zip(bag.keys.tolist(), shares.tolist(), strict=True):
            terms[names[key]] = share
        ranked = sorted((term for term in terms.items() if term[1]), key=lambda t: (-t[1], t[0]))
        return scorer.judge([bag], is_text=isinstance(content, str))[0], ranked

    def teach(self, batch: "Sequence[Lesson]") -> list[str]:
        from spamnb.model import lessons  # the pipe filter never needs it

        return lessons.teach(self.store, batch)

    def refit_if_due(self) -> bool:
        from spamnb.model.refit import refit

        if is_due := self.summary().refit_is_due():
            refit(self.store)
        return is_due

    def _table(self, keys: Keys) -> Table:
        table = Table.load(self.store, keys, histogram=self.scoring.model == "bernoulli")
        if not table.is_stored:
            raise NoModel(
                f"there is no model at {self.store.name}; "
                "make one with: spamnb train --spam PATH --ham PATH"
            )
        return table
