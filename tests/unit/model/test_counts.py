"""Counts that are kept in memory, as by the server."""

from helpers import documents, teach
from synthetic import message

from spamnb.model.model import Model
from spamnb.model.table import Table

BATCH = [message(label, 500) for label in ("spam", "ham")]


def test_kept_counts_never_go_stale_and_are_not_loaded_for_each_lesson(db, monkeypatch):
    def whole(store, plainly=Table.whole):
        loads.append(store)
        return plainly(store)

    loads, batch = [], documents(BATCH)
    monkeypatch.setattr(Table, "whole", whole)
    with Model(str(db)) as kept, Model(str(db)) as other:
        per_message = other.summary().vocabulary / 9  # so a copy pays after ten messages
        monkeypatch.setattr("spamnb.model.score.counts._LOADED_PER_MESSAGE", per_message)
        kept.keep_counts()
        seen = [kept.judge(batch)]
        for change in (
            lambda: other.book.set_list("block", [batch[1].facts.sender]),
            lambda: teach(other, "ham", BATCH[:1], firm=True),
            lambda: teach(other, "spam", BATCH[:1]),
            other.refit,
        ):
            change()
            assert kept.judge(batch) == other.judge(batch) != seen[-1]
            seen.append(kept.judge(batch))
        assert len(loads) == 1
        assert [kept.judge(batch) for _ in range(9)] == [seen[-1]] * 9 and len(loads) == 2
