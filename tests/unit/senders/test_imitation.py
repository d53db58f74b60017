"""Known senders, their imitators, and what counts as one sender."""

import pytest
from helpers import document_of, documents
from letters import ANN, letter, mail

from spamnb.config import Scoring
from spamnb.model.admin.check import check
from spamnb.model.admin.expiry import expire
from spamnb.model.learn.lessons import lesson_of
from spamnb.model.model import Model
from spamnb.senders.patterns import parse
from spamnb.senders.sent import sent_message_of

BANK = "Northwind Bank <alerts@northwind.example>"
FAIL = "mx.home.example; dmarc=fail"
POSES = {
    "forged": {"sender": BANK, "Authentication_Results": FAIL},
    "name": {"sender": '"BANK, Northwind" <x@else.example>'},
    "added word": {"sender": "a@northwind-secure.example"},
    "swap": {"sender": "a@nortwhind.example"},
    "typo": {"sender": "a@northwand.example"},
    "lost letter": {"sender": "a@nortwind.example"},
    "digits": {"sender": "a@n0rthw1nd.example"},
    "Cyrillic": {"sender": "a@nоrthwind.example"},
    "name and domain": {"sender": "Northwind Bank <a@getnorthwind.example>"},
    "subdomain": {"sender": "a@northwind.example.else.top"},
}


def alert(number=600, sender=BANK, **fields):
    return mail(sender, "ham", number, **fields)


def learn(model, label, *mails, firm=False):
    model.teach([lesson_of(each, label)._replace(firm=firm) for each in documents(mails)])


def write_to(model, to, number=0):
    model.book.note_sent([sent_message_of(letter(to, number))])


def verdict(model, raw):
    judgement = model.judge_one(raw)
    return judgement.verdict, judgement.reason


@pytest.fixture
def model(db):
    with Model(str(db), Scoring(authserv_id="mx.home.example")) as opened:
        learn(opened, "ham", *map(alert, range(500, 505)))
        yield opened


@pytest.mark.parametrize("pose", POSES.values(), ids=POSES)
def test_an_imitation_is_unsure_and_junking_it_spares_the_real_sender(model, pose):
    judgement = model.judge_one(alert(**pose))
    assert (judgement.verdict, judgement.reason) == ("unsure", "imitation")
    assert "northwind.example" in " ".join(judgement.of_the_sender())

    before = model.judge_one(alert())
    learn(model, "spam", *(alert(number, **pose) for number in range(600, 603)), firm=True)
    after = model.judge_one(alert())
    assert after.verdict == "ham" and after.score == pytest.approx(before.score, abs=0.05)

    learn(model, "ham", alert(603), firm=True)
    assert {verdict(model, alert(604, **each)) for each in POSES.values()} == {
        ("spam", "imitation")
    }
    assert not check(model, repair=False).faults


@pytest.mark.parametrize(
    "sender", ["x@news.northwind.example", "a@southwind.example", "Support <a@else.example>"]
)
def test_their_subdomains_and_unlike_strangers_imitate_nobody(model, sender):
    assert not model.judge_one(alert(sender=sender)).imitated


@pytest.mark.parametrize(
    "fields",
    [
        {"sender": "a@northwind-id.example", "References": "<sent0@home.example>"},
        {"sender": "a@truenorthwind.example"},
        {"sender": "Northwind Bank <a@northwind.co.uk>"},
        {"sender": "Tree Nursery <a@northwind-trees.example>"},
        {"sender": "North Wind Security <a@else.example>"},
        {"sender": "a@northwind.else.example"},
        {"sender": "Ann Lee <invitations@network.example>"},
        {"sender": '"Ann Lee (Work)" <ann_at_friend.example_me@relay.example>'},
    ],
)
def test_what_may_be_honest_is_unsure_even_after_an_imitation_was_junked(model, fields):
    write_to(model, ANN)
    junked = alert(598, **POSES["forged"]), alert(599, "Ann Lee <x@else.example>")
    learn(model, "spam", *junked, firm=True)
    assert verdict(model, alert(**fields)) == ("unsure", "imitation")


@pytest.mark.parametrize(
    "trick",
    [
        {"sender": "Northwind via Alerts <alerts@northwind.example>", "Reply_To": "a@else.example"},
        {"authentication_results": "mx.home.example; arc=pass"},
        {"Content_Type": "multipart/report"},
    ],
)
def test_no_field_that_a_forger_adds_makes_it_ham(model, trick):
    write_to(model, ANN)
    raw = alert(Authentication_Results=FAIL, **trick) + b"\nMessage-ID: <sent0@home.example>\n"
    assert verdict(model, raw) == ("unsure", "imitation")


def test_a_street_in_a_name_makes_no_service_of_a_correspondent(model):
    write_to(model, "info@roma.example")
    assert verdict(model, mail("Pizza via Roma <info@roma.example>")) == ("ham", "correspondent")


def test_a_second_domain_is_known_once_its_mail_is_kept(model):
    second = "Northwind Bank <news@northwind-mail.example>"
    learn(model, "ham", alert(sender=second))
    assert verdict(model, alert(601, second))[0] == "ham"


def test_a_correspondent_can_be_imitated_but_not_by_a_forge_that_is_known(model):
    write_to(model, ANN)
    learn(model, "ham", *(alert(n, "Bob Ray <notifications@forge.example>") for n in (1, 2)))
    for sender in ("Ann Lee <x@else.example>", "ann@fr1end.example"):
        assert model.judge_one(alert(sender=sender)).imitated == "ann@friend.example"
    for sender in ("Ann Lee <notifications@forge.example>", "Bob Ray <bob@lab.example>"):
        assert verdict(model, alert(sender=sender))[0] == "ham"


@pytest.mark.parametrize("arc", ["; arc=pass (i=1)", " (p=NONE sp=NONE dis=NONE arc=pass)"])
def test_forwarded_mail_is_neither_forged_nor_protected(model, arc):
    model.book.set_list("allow", ["northwind.example"])
    for label, reason in (("ham", "best-label"), ("spam", "spam-cutoff")):
        judgement = model.judge_one(mail(BANK, label, Authentication_Results=FAIL + arc))
        assert (judgement.verdict, judgement.reason, judgement.flags) == (label, reason, ())


def test_posts_to_a_list_that_breaks_dmarc_earn_a_past_of_their_own(model):
    post = {"Authentication_Results": FAIL, "List_Id": "<devs.lists.example>"}
    learn(model, "spam", alert(599, **POSES["forged"]), firm=True)
    assert verdict(model, alert(**post))[0] == "unsure"
    learn(model, "ham", alert(**post))
    assert verdict(model, alert(601, **post))[0] == "ham"
    assert verdict(model, alert(601, **POSES["forged"]))[0] == "spam"


def test_a_sender_whose_mail_is_gone_leaves_no_name_behind(model):
    learn(model, None, *map(alert, range(500, 505)))
    assert not model.judge_one(alert(**POSES["name"])).imitated
    expire(model, keep=250)
    assert "northwind" not in repr(list(model.store.all_book_rows()))


def on_a_list(name, label, number):
    author = f"{name}@{name}.example"
    return mail(f'"{name} via Devs" <devs@groups.example>', label, number, Reply_To=author)


def by_a_relay(name, label, number):
    return mail(f"shop+{name}={name}.example@me.relay.example", label, number)


@pytest.mark.parametrize("passed_on", [on_a_list, by_a_relay])
def test_a_list_or_a_relay_is_no_one_person(model, passed_on):
    write_to(model, "devs@groups.example, shop+kim=kim.example@me.relay.example")
    assert verdict(model, passed_on("zed", "spam", 600))[0] == "spam"
    for number, name in enumerate(("ava", "bea"), 601):
        learn(model, "spam", passed_on(name, "spam", number), firm=True)
    model.book.set_list("block", [document_of(passed_on("zed", "spam", 600)).facts.sender])
    assert verdict(model, passed_on("kim", "ham", 603))[0] == "ham"
    model.book.set_list("block", ["devs@groups.example", "shop@me.relay.example"])
    assert verdict(model, passed_on("kim", "ham", 603)) == ("spam", "blocked")


def test_the_owners_address_allows_nothing_and_earns_no_past(model):
    model.book.set_list("allow", ["you@home.example", "home.example"])
    write_to(model, ANN)
    learn(model, "ham", alert(1, "you@home.example"), alert(2, "kid@home.example"))
    judgement = model.judge_one(mail("you@home.example"))
    assert judgement.verdict == "spam" and not judgement.past.kept


def bounce(message_id):
    head = "Return-Path: <>\nFrom: MAILER-DAEMON@mx.home.example\nSubject: Undelivered\n"
    return f"{head}\nIt failed.\n\nFrom: you@home.example\nMessage-ID: <{message_id}>\n".encode()


def test_junked_backscatter_spares_the_bounce_of_the_owners_own_mail(model):
    write_to(model, ANN)
    learn(model, "spam", bounce("a@x"), bounce("b@x"), firm=True)
    assert verdict(model, bounce("sent0@home.example")) == ("unsure", "own-bounce")
    assert verdict(model, bounce("c@x"))[0] == "spam"


def test_one_drag_is_not_two_junkings_of_a_correspondent(model):
    write_to(model, ANN)
    learn(model, "spam", mail(ANN, number=600), mail(ANN, number=601), firm=True)
    assert verdict(model, mail(ANN, "ham"))[0] == "ham"


def test_a_notice_is_no_near_copy_by_its_standing_text(model):
    standing = " ".join(f"standing{letter}{other}" for letter in "abcdefgh" for other in "abcdefgh")

    def notice(name, text):
        head = f'From: "{name} via Desk" <notice@desk.example>\nSubject: Please sign\n'
        return f"{head}\n{standing}\n{text}\n".encode()

    learn(model, "ham", notice("Lee", "the club minutes"))
    learn(model, "spam", notice("Billing", "charged bitcoin hotline cancel"), firm=True)
    assert verdict(model, notice("Kim", "our lease"))[1] != "near-copy"


def test_a_suffix_and_a_recipient_are_blocked_but_not_for_the_allowed(model):
    model.book.set_list("block", parse("*.top to:Old@home.example to:me+x@home.example", "block"))
    model.book.set_list("allow", ["good.top"])
    blocked = [
        alert(sender="a@b.c.top"),
        alert(Delivered_To="old+any@home.example"),
        alert(Cc="Me <me+x@home.example>"),
    ]
    assert {verdict(model, raw) for raw in blocked} == {("spam", "blocked")}
    spared = [alert(sender="a@good.top", Cc="old@home.example"), alert(Cc="me@home.example")]
    assert {verdict(model, raw)[0] for raw in spared} == {"ham"}


def test_an_erased_correspondent_returns_only_when_written_to_again(model):
    write_to(model, ANN)
    model.book.erase("ann@friend.example")
    write_to(model, ANN)
    assert "friend" not in repr(list(model.store.all_book_rows()))
    write_to(model, ANN, 1)
    assert verdict(model, mail(ANN)) == ("ham", "correspondent")
