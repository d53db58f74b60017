"""Who counts as the owner, and how many correspondents are kept."""

from email.utils import formatdate

import pytest
from letters import ANN, letter, mail

from spamnb.model import address_book
from spamnb.model.model import Model
from spamnb.senders import NOTES
from spamnb.senders.sent import sent_message_of


@pytest.mark.parametrize(
    "fields",
    [
        {"Delivered_To": "alias@home.example"},
        {"Return_Path": "<a@b>"},
        {"Sender": "you@home.example"},
    ],
)
def test_anothers_mail_in_sent_does_not_make_them_the_owner(fields):
    with Model(":memory:") as model:
        for raw in (letter(ANN), letter("you@home.example", 1, From=ANN, **fields)):
            model.book.note_sent([sent_message_of(raw)])
        assert model.judge_one(mail(ANN)).reason == "correspondent"


def test_the_oldest_correspondents_give_way(monkeypatch):
    monkeypatch.setattr(address_book, "MAX_FROM_SENT", 20)
    with Model(":memory:") as model:
        model.book.set_list("allow", ["x.example"])
        for n in range(40):
            model.book.note_sent(
                [sent_message_of(letter(f"{n}@y.example", n, Date=formatdate(1e9 + n)))]
            )
        kept = model.book.notes(*NOTES)
    assert len(kept) <= 21 and {"list:x.example", "own:you@home.example", "to:39@y.example"} <= {
        *kept
    }
