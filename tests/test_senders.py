"""The address book, the lists, and the verdicts that follow from them."""

import json
import sqlite3
import subprocess
from contextlib import closing
from email.utils import formatdate
from pathlib import Path

import pytest
from helpers import configure, document_of, entry, folder_of, learned, program, run
from neighbours import free_port
from synthetic import message

from spamnb import Classifier
from spamnb.errors import InputError
from spamnb.model import address_book
from spamnb.model.model import Model
from spamnb.senders import lists
from spamnb.senders.sent import sent_message_of

ANN, FAIL = "Ann Lee <ann@friend.example>", "mx.home.example; dmarc=fail header.from=friend.example"


def mail(sender, label="spam", number=500, **fields):
    above = "".join(f"{name.replace('_', '-')}: {value}\n" for name, value in fields.items())
    return f"{above}From: {sender}\n".encode() + message(label, number).partition(b"\n")[2]


def letter(to, number=0, **fields):
    fields = {"From": "you@home.example", "Subject": "Hello", "Date": formatdate(1e9)} | fields
    head = "".join(f"{name.replace('_', '-')}: {value}\n" for name, value in fields.items())
    return f"{head}To: {to}\nMessage-ID: <sent{number}@home.example>\n\nHello\n".encode()


def write_to(to, number=0, *options, **fields):
    run("train", "--sent", "-", *options, stdin=letter(to, number, **fields))


def judged(raw, *options):
    row = json.loads(run("classify", "--json", *options, stdin=raw).out)
    return row["verdict"], row["reason"], *row.get("flags", ())


def test_every_front_end_gives_the_same_verdict_and_reason(db, box, start):
    run("block", "pest.example")
    box.put(letter(ANN), ".Sent", "S")
    reply, pest = mail(ANN), mail("x@mail.pest.example", "ham")
    box.put(reply)
    box.put(pest)
    log = run("watch", box.root, "--once").err
    assert (box.where(reply), box.where(pest)) == ([""], [".Junk"])
    assert "(you wrote to this address)" in log and "(you blocked this sender)" in log
    start("serve", "--listen", f"127.0.0.1:{(port := free_port())}", until="listening")
    spamc = [program("spamc"), "-x", "-d", "127.0.0.1", "-p", str(port)]
    for raw, verdict, reason in ((reply, "ham", "correspondent"), (pest, "spam", "blocked")):
        stamped = run("filter", stdin=raw).stdout
        first = stamped.decode().splitlines()[0]
        assert first.startswith(f"X-Spamnb: {verdict};") and first.endswith(f"reason={reason}")
        assert subprocess.run(spamc, input=raw, capture_output=True).stdout == stamped
        with Classifier() as classifier:
            result = classifier.classify(raw)
        assert judged(raw) == (verdict, reason) == (result.verdict, result.reason)
    assert "you wrote to this address" in run("explain", stdin=reply).out and len(result) == 3


def test_sent_mail_protects_at_once_on_a_maildir_and_on_a_server(db, box, remote, start):
    provider, proxy = remote()
    provider.create("Sent")
    box.folder(".Sent")
    daemon = start("watch", box.root, proxy.url)
    daemon.wait_for("watching", times=2)
    box.put(letter("a@one.example"), ".Sent", "S")
    box.put(mail("a@one.example"))
    provider.add([letter("b@two.example", 1)], "Sent")
    provider.add([mail("b@two.example")])
    daemon.wait_for("you wrote to this address", times=2)
    assert "moved" not in daemon.log and proxy.bodies == 1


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


def test_a_folder_of_received_mail_is_refused_as_sent():
    folder = folder_of("inbox", [mail(f"a{n}@x.example") for n in range(20)])
    assert "only the Sent folder" in run("train", "--sent", folder, status=1).err


def test_expiry_does_not_make_a_pest_of_a_sender_whose_mail_was_kept(db):
    for label, number in (("ham", 1), ("spam", 2), ("spam", 3)):
        run("train", f"--{label}", stdin=mail("shop@x.example", "ham", 500 + number))
    run("train", "--ham", folder_of("more", [message("ham", n) for n in range(600, 700)]))
    run("expire", "--keep", "150")
    assert judged(mail("shop@x.example", "ham"))[1] != "junked-sender"


def test_the_owners_own_address_is_no_correspondent(db):
    write_to("other@home.example")
    write_to(ANN, 1, From="other@home.example")
    assert judged(mail("other@home.example")) == ("spam", "spam-cutoff")


def test_junking_ends_the_protection_until_undone_or_written_to_again(db):
    write_to(ANN)
    for mend in (lambda: run("undo"), lambda: write_to(ANN, 1, Date=formatdate(4e9))):
        run("train", "--spam", stdin=mail(ANN, number=501))
        write_to(ANN)
        assert judged(mail(ANN))[0] == "spam" and run("senders", "ann").out.startswith("junked")
        mend()
        assert judged(mail(ANN)) == ("ham", "correspondent")


def test_two_drags_make_a_pest_unless_their_mail_was_kept(db, box):
    mails = [mail("pest@x.example", "ham", number) for number in range(500, 504)]
    run("watch", box.root, "--once")
    for raw in mails[:2]:
        box.put(raw)
    run("watch", box.root, "--once")
    for raw in mails[:2]:
        assert judged(mails[3])[1] != "junked-sender"
        box.drag(raw, ".Junk")
        run("watch", box.root, "--once")
    assert judged(mails[3]) == ("spam", "junked-sender")
    run("train", "--ham", stdin=mails[2])
    assert judged(mails[3])[1] != "junked-sender"
    run("check")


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
        model.book.set_list("block", lists.patterns("x.example Bücher.example"))
        model.book.set_list("allow", lists.patterns("a@x.example good.x.example"))
        assert model.judge_one(mail(sender)).reason == (reason or "not-ready")


@pytest.mark.parametrize(
    "typed", ["co.uk", "*@*.com", "github.io", "bob", "a*@x.example", "@", "Ann <a@x.example"]
)
def test_what_is_too_wide_or_no_address_is_refused(typed):
    with pytest.raises(InputError):
        lists.patterns(typed)


@pytest.mark.parametrize(
    "text",
    [
        "# friends\r\nAnn Lee <Ann@x.example>  # from work\r\n\r\n@y.example\r\n",
        "BEGIN:VCARD\nFN:z@z.example\nitem1.EMAIL;TYPE=home:ann@x.ex\n ample\nEMAIL:@y.example\n",
        'Name;Notes;E-mail\nAmazon.com;not z@z.example;\nShop #2;;"ann@x.example ::: @y.example"\n',
        "y.example, Lee, Ann <ann@x.example>",
        "required_score 5\nwhitelist_from ann@x.example z@z.example\nblacklist_from q@q.example\n"
        "welcomelist_from *@y.example\nunwhitelist_from z@z.example\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lists_are_read_from_files(text, encoding):
    Path("list").write_bytes(text.encode(encoding))
    run("allow", "list")
    rows = [row.split("\t")[:2] for row in run("senders").out.splitlines()]
    assert rows == [["allow", "ann@x.example"], ["allow", "y.example"]]


def test_the_list_commands_warn_refuse_and_remove():
    assert "millions" in run("allow", "gmail.com").err
    assert "public suffix" in run("block", "a@x.example", "co.uk", status=1).err
    assert "cannot be read" in run("block", "missing.vcf", status=1).err
    assert "-:2:" in run("block", "-", stdin=b"gmail.com\nnonsense\n", status=1).err
    run("allow", "--remove", "gmail.com", status=1)
    run("block", "--remove", "gmail.com")
    assert not run("senders").out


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


def test_a_forgery_loses_its_protection_and_a_forged_pass_gains_nothing(db):
    configure('authserv_id = "mx.home.example"')
    write_to(ANN)
    run("allow", "friend.example")
    forged = mail(ANN, Authentication_Results=FAIL)
    assert judged(forged) == ("spam", "spam-cutoff", "forged-address")
    run("train", "--spam", stdin=forged)
    run("allow", "--remove", "friend.example")
    assert judged(mail(ANN, number=501)) == ("ham", "correspondent")
    passed = mail("x@y.example", Authentication_Results="mx.home.example; spf=pass; dmarc=pass")
    assert document_of(passed).bag.pack() == document_of(mail("x@y.example")).bag.pack()


def test_signs_shift_the_odds_and_the_shares_still_add_up(db):
    borrowed = mail('"LEE, Ann" <x@y.example>')
    reply = mail("x@y.example", References="<a@b> <sent0@home.example>")
    with Classifier() as classifier:
        before = [classifier.classify(raw).score for raw in (borrowed, reply)]
        write_to(ANN)
        after = [classifier.classify(raw) for raw in (borrowed, reply)]
        assert [each.flags for each in after] == [("borrowed-name",), ("reply",)]
        assert after[0].score > before[0] and after[1].score < before[1]
        assert sum(dict(classifier.explain(reply)).values()) == pytest.approx(after[1].score)
        assert classifier.classify(mail('"ann@friend.example" <x@y.example>')).flags


def test_a_forced_verdict_teaches_nothing(db, box):
    configure("infer_after_days = 0")
    run("block", "x.example")
    run("allow", "y.example")
    box.put(found := mail("a@x.example", "ham", 501), ".Junk", "S")
    run("watch", box.root, "--once")
    box.put(blocked := mail("a@x.example", "ham"))
    path = box.put(allowed := mail("a@y.example", "ham"))
    box.put(ordinary := mail("a@z.example"))
    run("watch", box.root, "--once")
    run("block", "--remove", "x.example")
    box.flag(path, "S")
    run("watch", box.root, "--once")
    assert not any(map(entry, (found, blocked, allowed))) and entry(ordinary)


def test_status_and_setup_suggest_the_server(box):
    mails = [mail(ANN, "ham", n, Authentication_Results="mx.home.example; none") for n in range(5)]
    run("train", "--ham", folder_of("good", mails))
    for raw in mails:
        box.put(raw, flags="S")
    for command in (["status"], ["setup", box.root, "--no-preview"]):
        assert 'authserv_id = "mx.home.example"' in run(*command).out
    run("setup", box.root, "--no-preview", "--authserv-id", "MX.home.example;")
    assert "authserv_id" not in run("status").out


def test_the_book_is_exported_merged_and_erased(location, home):
    db = ("--db", location)
    write_to(ANN, 0, *db)
    run("block", "x.example", *db)
    for number in (1, 2):
        run("train", "--spam", *db, stdin=mail("pest@y.example", "ham", number))
    exported = run("export", *db).stdout
    run("train", "--ham", "--db", "merged.db", stdin=message("ham", 0))
    for copy in ("restored.db", "merged.db"):
        run("import", "--db", copy, stdin=exported)
        run("check", "--db", copy)
        senders = (ANN, "a@x.example", "pest@y.example")
        reasons = [judged(mail(sender), "--db", copy)[1] for sender in senders]
        assert reasons == ["correspondent", "blocked", "junked-sender"]
    run("senders", "--remove", "Ann@friend.example", "--remove", "pest@y.example", *db)
    run("check", *db)
    assert judged(mail("pest@y.example"), *db)[1] != "junked-sender"
    assert b"ann" not in run("export", *db).stdout.lower().split(b'"book"', 1)[1]
    assert learned(*db) == {"spam": 2}
    assert not Path(location).exists() or b"friend.example" not in Path(location).read_bytes()


def test_check_finds_and_mends_a_damaged_book(db):
    write_to(ANN)
    run("train", "--spam", stdin=mail("pest@y.example"))
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE book SET value = '[' WHERE key LIKE 'to:%'")
        connection.execute("DELETE FROM book WHERE key LIKE 'from:%'")
    assert "check --repair" in run("classify", stdin=mail(ANN), status=1).err
    assert "2 rows of the address book" in run("check", status=1).err
    run("check", "--repair")
    run("check")


def test_the_oldest_correspondents_give_way(monkeypatch):
    monkeypatch.setattr(address_book, "MAX_FROM_SENT", 20)
    with Model(":memory:") as model:
        model.book.set_list("allow", ["x.example"])
        for n in range(40):
            model.book.note_sent(
                [sent_message_of(letter(f"{n}@y.example", n, Date=formatdate(1e9 + n)))]
            )
        kept = model.book.notes()
    assert len(kept) <= 21 and {"list:x.example", "own:you@home.example", "to:39@y.example"} <= {
        *kept
    }
