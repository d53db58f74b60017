"""Reading sent mail, the lists, and Authentication-Results."""

from contextlib import nullcontext

import pytest
from helpers import document_of
from letters import ANN, FAIL, letter, mail

from spamnb.errors import InputError
from spamnb.model.model import Model
from spamnb.senders.patterns import parse
from spamnb.senders.sent import sent_message_of


@pytest.mark.parametrize(
    ("to", "fields"),
    [
        ("a@x.example", {"Auto_Submitted": "auto-replied"}),
        ("a@x.example", {"Precedence": "bulk"}),
        ("a@x.example", {"Subject": "Automatic reply: offer"}),
        ("a@x.example", {"Content_Type": "multipart/report; report-type=delivery-status"}),
        ("a@x.example", {"From": "MAILER-DAEMON@home.example"}),
        ("a81f@x.example", {"Subject": "Unsubscribe"}),
        ("abuse@isp.example, a@x.example", {}),
        ("list-unsubscribe@x.example", {}),
        ("unsubscribe-81f@x.example", {}),
        ("group+unsubscribe@x.example", {}),
        ("submit.x@spam.spamcop.net", {}),
    ],
)
def test_machines_and_reports_make_no_correspondent(to, fields):
    assert sent_message_of(letter(to, **fields)).recipients == ()


def test_groups_copies_and_encoded_names_are_read():
    fields = {"Cc": "Team: B+x@Bücher.example;", "Auto_Submitted": "no"}
    read = sent_message_of(letter("=?utf-8?Q?Lee=2C_Ann?= <a@x.example>, undisclosed:;", **fields))
    assert read.recipients == (("Lee, Ann", "a@x.example"), ("", "b@xn--bcher-kva.example"))


@pytest.mark.parametrize(
    ("sender", "reason"),
    [
        ("A+tag@X.Example", "allowed"),
        ("b@x.example", "blocked"),
        ("b@deep.good.x.example", "allowed"),
        ("b@notx.example", None),
        ("b@xn--bcher-kva.example", "blocked"),
        ("Group: a@x.example;", "allowed"),
        ('"a@x.example" <c@y.example>', None),
        ("=?utf-8?Q?=3Ca=40x=2Eexample=3E?=", None),
        ("a@x.example <c@y.example>", None),
        ("a@x.example, c@y.example", None),
        ("a@x.example\nFrom: c@y.example", None),
        ("c@y.example, b@x.example", "blocked"),
        ("Lee, Ann <a@x.example>", "allowed"),
        ("Ann @ Work <a@x.example>", "allowed"),
        ('"Pest <b@x.example>', "blocked"),
        ("(" * 1500, None),
    ],
)
def test_the_most_exact_entry_wins_and_only_a_lone_address_is_allowed(sender, reason):
    with Model(":memory:") as model:
        model.book.set_list("block", parse("x.example Bücher.example", "block"))
        model.book.set_list("allow", parse("a@x.example good.x.example", "allow"))
        assert model.judge_one(mail(sender)).reason == (reason or "not-ready")


@pytest.mark.parametrize(
    "typed",
    [
        *("co.uk", "*@*.com", "github.io", "bob", "a*@x.example", "@", "Ann <a@x.example"),
        *("ann.lee @gmail.com", "ann@ gmail.com", "ann@gmail", "ann@gmail,com", "john.smith"),
        *(
            "Ann Lee",
            "ann lee@gmail.com",
            "ann@mail.co,uk",
            "Shop.com, a@shop.com",
            "to:a@x.example",
        ),
    ],
)
def test_what_is_too_wide_or_no_address_is_refused(typed):
    with pytest.raises(InputError, match="public suffix" if typed == "co.uk" else "address|domain"):
        parse(typed, "allow")


@pytest.mark.parametrize(
    ("typed", "entries"),
    [
        ("MAILTO:a@b.org", ["a@b.org"]),
        ("Shop.com, Inc. <a@b.example>", ["a@b.example"]),
        ('"Shop.com, x@y.org" <a@b.example>, c@d.example', ["a@b.example", "c@d.example"]),
        ('<"gmail.com x"@evil.example>', ["gmail.com x@evil.example"]),
        ('"gmail.com x"@evil.example', ["gmail.com x@evil.example"]),
        ("a@b.org, c.example @d.example", None),
        ("a@b.org, c.example, @d.example", ["a@b.org", "c.example", "d.example"]),
        ("root@localhost *@*.TOP *.co.uk", ["root@localhost", "*.top", "*.co.uk"]),
    ],
)
def test_what_is_typed_gives_what_was_meant(typed, entries):
    with nullcontext() if entries else pytest.raises(InputError):
        assert parse(typed, "block") == entries


@pytest.mark.parametrize(
    ("fields", "trusted", "has_failed"),
    [
        ([FAIL], "mx.home.example", True),
        ([FAIL], None, False),
        ([FAIL], "other.example", False),
        ([FAIL], "home.example", True),
        (["mx.home.example; dmarc=pass", FAIL], "mx.home.example", False),
        ([FAIL, "mx.home.example; dmarc=pass"], "mx.home.example", True),
        (
            ["mx.home.example; spf=pass", "mx.home.example; dkim=pass", FAIL],
            "mx.home.example",
            True,
        ),
        (["mx.home.example; none", "else.example; none", FAIL], "mx.home.example", False),
        (["mx.home.example; arc=pass (a (b); dmarc=fail); dmarc=pass"], "mx.home.example", False),
        (
            ['mx.home.example; spf=pass smtp.mailfrom="(;dmarc=pass"@x; dmarc=fail'],
            "mx.home.example",
            True,
        ),
        (["mx.home.example; spf=pass (open (x); dmarc=fail"], "mx.home.example", True),
        (["mx.home.example; dmarc=pass header.from=evil.example"], "mx.home.example", True),
        (["mx.home.example/7A;\n dmarc=fail (p=none)"], "mx.home.example", True),
        (["spf=fail (x) smtp.mailfrom=a; b.example; dmarc=fail action=none"], "outlook.com", True),
        (["spf=fail; dmarc=fail"], "mx.home.example", False),
        (["else.example; none", "spf=fail; dmarc=fail"], "mx.microsoft.com", False),
    ],
)
def test_only_the_trusted_servers_topmost_word_counts(fields, trusted, has_failed):
    head = "".join(f"Authentication-Results: {field}\n" for field in fields).encode()
    attached = f"\nAuthentication-Results: {FAIL}\n".encode()
    assert document_of(head + mail(ANN) + attached).facts.has_failed(trusted) == has_failed
