import csv
import gzip
import io
import json
import subprocess

import pytest
import zstandard
from helpers import SPAMNB, learned, run
from synthetic import message

from spamnb.errors import InputError
from spamnb.reading.message import identity_of
from spamnb.sources import files, folders, mbox
from spamnb.sources import rows as tables

FROM_LINE = b"From a@b.example Mon Mar  2 10:00:00 2026\n"
MAILS = [message("ham", n) + b"\nFrom here on it rains\n" for n in range(3)]
MBOX = b"".join(FROM_LINE + raw.replace(b"\nFrom here", b"\n>From here") + b"\n" for raw in MAILS)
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


def test_training_ham_on_a_tree_leaves_out_its_junk(home):
    (home / "Mail").mkdir()
    for name in ("Inbox", "Inbox.msf", "Junk"):
        (home / "Mail" / name).write_bytes(MBOX if name == "Inbox" else message("spam", len(name)))
    assert "Junk: left out" in run("train", "--ham", "Mail").err
    assert learned() == {"ham": 3}


ROWS = [
    ("ham", "See you at lunch, by the café"),
    ("spam", 'WIN "cash"; call now'),
    ("ham", "ok"),
    ("spam", "free prize\nclaim now"),
    ("ham", "ok"),
]


def saved(rows, delimiter=",", **options):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, **options).writerows(rows)
    return buffer.getvalue()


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


def test_no_row_is_dropped_silently(home):
    (home / "t.csv").write_text("label,text\nham,hello\n,no label\nspam,\nham,one,two\nunsure,x\n")
    result = run("train", "--table", "t.csv", status=1)
    assert result.out.startswith("1 new") and all(f"t.csv:{n}:" in result.err for n in (3, 4, 5, 6))


def test_repeated_rows_count_and_encodings_give_one_model(home):
    content = saved([("label", "text"), *ROWS])
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        (home / encoding).write_bytes(content.encode(encoding))
    assert "--encoding" in run("train", "--table", "cp1252", status=1).err
    run("train", "--table", "utf-8", "--table", "utf-8-sig", "--table", "utf-16")
    run("train", "--table", "cp1252", "--encoding", "cp1252")
    assert learned() == {"ham": 3, "spam": 2}


def test_a_small_text_model_names_its_best_label_and_greps(home):
    (home / "t.csv").write_text(saved([("label", "text"), *ROWS]))
    run("train", "--table", "t.csv")
    lines = b"lunch at the caf\xc3\xa9?\nclaim your cash prize now"
    assert [row[:4] for row in run("classify", "--lines", stdin=lines).out.splitlines()] == [
        "ham\t",
        "spam",
    ]
    assert (
        run("classify", "--lines", "--keep", "Spam", stdin=lines).out
        == "claim your cash prize now\n"
    )
    assert run("classify", "--text", stdin=b"Zzz qqq").out.startswith("unsure")
    assert run("classify", "--text", stdin=b"Prize: free cash").out.startswith("spam")


def test_each_line_is_answered_before_the_next_arrives(db):
    command = [SPAMNB, "classify", "--lines"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        for number in (1, 2):
            process.stdin.write(b"hello there\n")
            assert process.stdout.readline().endswith(b"-:%d\n" % number)
        process.stdin.close()


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("is_closed", [True, False])
def test_lines_may_end_in_any_way(db, ending, is_closed):
    rows = [b"cheap pills", b"", b"see you at lunch"]
    clean = run("classify", "--lines", stdin=b"\n".join(rows) + b"\n").out
    assert len(clean.splitlines()) == 3
    assert run("classify", "--lines", stdin=ending.join(rows) + ending * is_closed).out == clean


def test_a_stray_cr_does_not_split_a_line(db):
    assert len(run("classify", "--lines", stdin=b"a\rb\nc\rd").out.splitlines()) == 2


def test_an_mbox_named_for_a_year_is_not_an_mh_message(home):
    (home / "Archives").mkdir()
    (home / "Archives/2024").write_bytes(MBOX)
    assert len(identities("Archives")) == 3


def test_training_ham_leaves_out_junk_under_a_dotted_name(box):
    box.put(MAILS[0], "all/INBOX")
    box.put(MAILS[1], "all/[Gmail].Spam")
    run("train", "--ham", box.root / "all")
    assert learned() == {"ham": 1}


def test_normal_form_and_letter_width_change_neither_a_text_nor_its_label():
    assert identity_of("cafe\u0301") == identity_of("caf\u00e9")
    assert read("label,text\nｓｐａｍ,win") == [("spam", "win")]


def test_a_column_of_spam_and_ham_needs_no_heading():
    assert read(saved([(n, *row) for n, row in enumerate(ROWS)])) == ROWS


def test_a_workbook_is_named_as_such(home):
    (home / "t.xlsx").write_bytes(b"PK\3\4\xff")
    assert "save or unpack" in run("train", "--table", "t.xlsx", status=1).err
