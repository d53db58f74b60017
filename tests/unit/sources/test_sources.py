"""Reading mboxes, Maildirs and tables into messages and texts."""

import csv
import gzip
import io
import json

import pytest
import zstandard
from samples import FROM_LINE, MAILS, MBOX, ROWS, saved

from spamnb.errors import InputError
from spamnb.reading.message import identity_of
from spamnb.sources import files, folders, mbox
from spamnb.sources import rows as tables

NESTING = b"Subject: outer\n\nI got this:\n\n" + FROM_LINE + MAILS[0]


def identities(path):
    items = (item for file in folders.find(str(path)) for item in files.messages(file))
    return [files.load(item).identity for item in items]


@pytest.mark.parametrize(
    "content",
    [
        MBOX,
        MBOX.replace(b">From", b"From"),
        b"\xef\xbb\xbf" + MBOX.replace(b"\n", b"\r\n"),
        b"\n" + MBOX.replace(FROM_LINE, b"From - Mon Mar 02 10:00:00 2026\n"),
        gzip.compress(MBOX),
        zstandard.compress(MBOX),
    ],
    ids=["quoted", "unquoted", "windows", "thunderbird", "gzip", "zstd"],
)
def test_an_mbox_in_any_form_holds_the_same_messages(home, content):
    (home / "box").write_bytes(content)
    assert identities("box") == list(map(identity_of, MAILS))


@pytest.mark.parametrize("block", [1, 7, 1 << 20])
def test_an_mbox_splits_alike_wherever_its_blocks_end(monkeypatch, block):
    monkeypatch.setattr(mbox, "_BLOCK", block)
    assert list(map(identity_of, mbox.split(io.BytesIO(MBOX)))) == list(map(identity_of, MAILS))


def test_an_oversized_message_in_an_mbox_spares_its_neighbours(monkeypatch):
    monkeypatch.setattr(mbox, "_BLOCK", 1000)
    monkeypatch.setattr(mbox, "MAX_MESSAGE_BYTES", 5000)
    huge, *rest = mbox.split(io.BytesIO(FROM_LINE + b"To: x\n\n" + b"line\n" * 9000 + MBOX))
    assert 5000 < len(huge) < 9000 and list(map(identity_of, rest)) == list(map(identity_of, MAILS))


def test_content_length_is_believed_only_when_it_fits(home):
    def boxed(length):
        return FROM_LINE + b"Content-Length: %d\n" % length + NESTING + b"\n" + MBOX

    (home / "box").write_bytes(boxed(len(NESTING.partition(b"\n\n")[2])))
    assert identities("box") == list(map(identity_of, [NESTING, *MAILS]))
    (home / "box").write_bytes(boxed(400))
    assert identities("box")[-3:] == list(map(identity_of, MAILS))


def test_only_an_mbox_is_split(box, home):
    box.put(FROM_LINE + NESTING)
    (home / "mh").mkdir()
    (home / "mh/1").write_bytes(FROM_LINE + NESTING)
    (home / "one.eml").write_bytes(NESTING)
    assert (
        identities(box.root) == identities("mh") == identities("one.eml") == [identity_of(NESTING)]
    )


def test_index_files_subfolders_and_unfinished_mail_are_not_a_maildirs_messages(box):
    box.put(MAILS[0])
    box.put(MAILS[1], ".Junk")
    for name in ("dovecot.index", "tmp/1", "cur/.DS_Store", "subscriptions"):
        (box.root / name).write_bytes(MAILS[2])
    assert identities(box.root) == [identity_of(MAILS[0])]


def read(content, *columns):
    return [
        (item.label, item.content)
        for item in tables.read(
            io.StringIO(content, newline=""), "t", tables.Columns(*columns), print
        )
    ]


@pytest.mark.parametrize(
    "content",
    [
        saved([("label", "text"), *ROWS]),
        saved([("Label ", " Text"), *ROWS], ";", quoting=csv.QUOTE_ALL),
        saved([("label", "text"), *ROWS], "\t"),
        saved(ROWS, "\t"),
        saved(ROWS),
        saved([("v1", "v2", "", ""), *[(*row, "", "") for row in ROWS]]),
        saved(
            [
                ("Export of March", ""),
                ("", ""),
                ("label", "text"),
                *ROWS[:2],
                ("", ""),
                (),
                *ROWS[2:],
            ],
            ";",
        ),
        "sep=;\r\n"
        + saved([("Message", "id", "Class"), *[(t, 1, y.title()) for y, t in ROWS]], ";"),
        "\n".join(json.dumps({"text": text, "label": label}) for label, text in ROWS),
    ],
)
def test_a_table_as_it_is_really_saved_gives_the_same_rows(content):
    assert read(content) == ROWS


def test_a_lone_quote_in_a_plain_tsv_swallows_nothing():
    rows = [("ham", '"Wait, he said'), ("spam", "win"), ("ham", 'six feet 2"')]
    assert read("".join(f"{label}\t{text}\n" for label, text in rows)) == rows


def test_columns_can_be_named_or_numbered():
    content = saved([("who", "said", "kind"), *[("x", text, label) for label, text in ROWS]])
    assert read(content, "Said", "kind") == read(content, "2", "3") == ROWS
    with pytest.raises(InputError, match="--text-column"):
        read(content.replace("spam", "offer"))
    with pytest.raises(InputError, match="no column is sad"):
        read(content, "sad")


def test_an_mbox_named_for_a_year_is_not_an_mh_message(home):
    (home / "Archives").mkdir()
    (home / "Archives/2024").write_bytes(MBOX)
    assert len(identities("Archives")) == 3


def test_normal_form_and_letter_width_change_neither_a_text_nor_its_label():
    assert identity_of("cafe\u0301") == identity_of("caf\u00e9")
    assert read("label,text\nｓｐａｍ,win") == [("spam", "win")]


def test_a_column_of_spam_and_ham_needs_no_heading():
    assert read(saved([(n, *row) for n, row in enumerate(ROWS)])) == ROWS
