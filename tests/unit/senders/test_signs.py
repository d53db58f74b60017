"""The signs in how a message is built, and what a model without notices does with them."""

import pytest
from helpers import document_of, documents
from letters import mail
from synthetic import message

from spamnb.model.admin.estimate import estimate
from spamnb.model.learn.lessons import lesson_of
from spamnb.model.model import Model

LINK, IMAGE = '<a href="https://{}/">x</a>', '<img src="https://{}/i.png">'
SIGNED = "DKIM-Signature: v=1; d={};\n"


def notice(sender, html="", head=""):
    return f"{head}From: {sender}\nContent-Type: text/html\n\n{html}".encode()


@pytest.mark.parametrize(
    ("raw", "signs"),
    [
        (notice("Bank <a@bank.example>", "Hello"), ["name-in-domain"]),
        (notice("Bank <bank@else.example>", LINK.format("else.example")), []),
        (notice("a@id.bank.example", LINK.format("www.bank.example")), ["subdomain", "own-links"]),
        (notice("a@bank.example", LINK.format("bank.example.else.example") * 16), ["many-links"]),
        (notice("a@b.example", IMAGE.format("b.example") + IMAGE.format("c")), ["mixed-images"]),
        (
            notice("a@b.example", IMAGE.format("c") * 8 + " " * 20_000),
            ["many-images", "large-html"],
        ),
        (
            notice("a@b.example", "", SIGNED.format("b.example") + SIGNED.format("c")),
            ["two-signers"],
        ),
        (notice("a@b.example", "", SIGNED.format("b.example") * 2), []),
    ],
)
def test_each_sign_is_a_relation_between_parts(raw, signs):
    assert list(document_of(raw).facts.signs) == signs


def receipt(domain, number, label="spam"):
    words = message(label, number).partition(b"\n\n")[2].decode()
    return notice(f"billing@{domain}", words + LINK.format(domain))


def learn(model, label, mails):
    model.teach([lesson_of(each, label) for each in documents(mails)])
    model.refit()


def test_a_notice_is_not_junked_until_notices_are_learned_or_its_sender_is_known_for_spam(db):
    with Model(str(db)) as model:
        learn(model, "spam", [receipt("pest.example", 501)])
        assert model.judge_one(receipt("power.example", 500)).reason == "few-notices"
        assert model.judge_one(receipt("pest.example", 500)).verdict == "spam"
        assert "nothing of receipts" in estimate(model).in_words()
        learn(model, "ham", [receipt(f"shop{n}.example", 600 + n, "ham") for n in range(20)])
        assert model.judge_one(receipt("power.example", 500)).reason != "few-notices"
        assert "nothing of receipts" not in estimate(model).in_words()


def test_a_senders_past_counts_and_is_explained(db):
    with Model(str(db)) as model:
        learn(model, "ham", [mail("a@shop.example", "ham", n) for n in range(500, 514)])
        judgement, shares, _ = model.explain(mail("b@shop.example"))
        assert "kept or read 14 messages" in judgement.signs_in_words()["familiar-sender"]
        assert dict(shares)["(familiar-sender)"] < 0


def test_the_estimate_sees_the_loss_that_a_senders_other_mail_hides(db):
    with Model(str(db)) as model:
        lessons = documents([mail("a@shop.example", "spam", n) for n in range(500, 530)])
        model.teach([lesson_of(each, "ham")._replace(trusted_sender=True) for each in lessons])
        model.refit()
        expected = estimate(model)
        assert expected.good_as_strangers == 30
        assert expected.lost_as_strangers > expected.lost + 10


def test_padding_drowns_only_the_text(db):
    padding = b" ".join(message("ham", n).partition(b"\n\n")[2] for n in range(500, 540))
    with Model(str(db)) as model:
        plain, padded = (
            dict(model.explain(message("spam", 500) + more).shares) for more in (b"", padding)
        )
    header = [token for token in plain if token.startswith("subject:")]
    text = [token for token in plain if token.isalpha()]

    def left(tokens):
        return sum(padded[token] for token in tokens) / sum(plain[token] for token in tokens)

    assert left(header) > 1.2 * left(text)
