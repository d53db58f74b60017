"""The address book, the lists, and the verdicts that follow from them."""

import sqlite3
from contextlib import closing
from email.utils import formatdate
from pathlib import Path

import pytest
from helpers import configure, document_of, entry, folder_of, learned, run
from letters import ANN, FAIL, judged, letter, mail
from synthetic import message

from spamnb import Classifier


def write_to(to, number=0, *options, **fields):
    run("train", "--sent", "-", *options, stdin=letter(to, number, **fields))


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
    "text",
    [
        "# friends\r\nAnn Lee <Ann@x.example>  # from work\r\n\r\n@y.example\r\n",
        "@y.example, Lee, Ann <ann@x.example>",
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


OUTLOOK = (
    "Company,Web Page,E-mail Address,E-mail Type,E-mail Display Name\n"
    'Shop.com,www.shop.example,ann@x.example,SMTP,"Shop.com (ann@x.example)"\n'
    "gmail.com,,bob@y.example,SMTP,Bob\nTypo,,cy@gmail,SMTP,Cy\n"
)


@pytest.mark.parametrize(
    "text",
    [
        OUTLOOK,
        "My e-mail contacts\n\n" + OUTLOOK,
        "sep=;\n" + OUTLOOK.replace(",", ";"),
        "Shop.com,ann@x.example\nBob Lee,gmail.com,bob@y.example\n",
        "sep=;\nNom;Adresse de messagerie\nShop.com;ann@x.example\n;bob@y.example\n;c y@z.example",
        'Notes;E-mail\nnot z@z.example;\nShop #2;"ann@x.example ::: bob@y.example"\n;@z.example\n',
        "BEGIN:VCARD\nFN:z@z.example\nitem1.EMAIL;TYPE=home:ann@x.ex\n ample\nEMAIL:gmail.com\n"
        "EMAIL:MAILTO:bob@y.example\n",
    ],
)
def test_contacts_give_only_their_addresses(text):
    Path("contacts").write_text(text)
    run("allow", "contacts")
    rows = [row.split("\t")[1] for row in run("senders").out.splitlines()]
    assert rows == ["ann@x.example", "bob@y.example"]


def test_the_list_commands_warn_refuse_and_remove():
    assert "millions" in run("allow", "gmail.com").err
    assert "public suffix" in run("block", "a@x.example", "co.uk", status=1).err
    assert "no address" in run("block", "ann.li", "@gmail.com", status=1).err
    assert "cannot be read" in run("block", "missing.vcf", status=1).err
    assert "line 2:" in run("block", "-", stdin=b"gmail.com\nnonsense\n", status=1).err
    run("block", "--remove", "gmail.com", status=1)  # the refused file changed nothing
    run("allow", "--remove", "gmail.com")
    assert not run("senders").out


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


def test_user_prefs_blocks_a_recipient_and_an_own_address_gets_a_warning(db):
    Path("user_prefs").write_text("blacklist_to old@home.example\nblacklist_from *@*.top\n")
    run("block", "user_prefs")
    for raw in (mail(ANN, "ham", Cc="old@home.example"), mail("a@b.top", "ham")):
        assert judged(raw) == ("spam", "blocked")
    run("block", "--remove", "*.top", "to:old@home.example")
    write_to(ANN)
    assert "your own address" in run("block", "you@home.example").err


@pytest.mark.parametrize(("options", "ham"), [((), 222), (("--no-infer",), 220)])
def test_a_first_start_learns_read_trash_from_senders_who_return(db, box, options, ham):
    for number, sender in enumerate(["a@shop.example", "b@shop.example", "a@once.example"], 500):
        box.put(mail(sender, "spam", number), ".Trash", "S")
    box.put(mail("a@shop.example", "spam", 503), ".Trash")
    run("watch", box.root, "--once", *options)
    assert learned() == {"ham": ham, "spam": 60}
