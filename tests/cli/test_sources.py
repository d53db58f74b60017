"""Training on trees of folders and on tables, and classifying lines of text."""

import subprocess
from pathlib import Path

import pytest
from helpers import SPAMNB, learned, run
from samples import MAILS, MBOX, ROWS, saved
from synthetic import message


def test_training_ham_on_a_tree_leaves_out_its_junk(home):
    (home / "Mail").mkdir()
    for name in ("Inbox", "Inbox.msf", "Junk"):
        (home / "Mail" / name).write_bytes(MBOX if name == "Inbox" else message("spam", len(name)))
    assert "Junk: left out" in run("train", "--ham", "Mail").err
    assert learned() == {"ham": 3}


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


def test_training_ham_leaves_out_junk_under_a_dotted_name(box):
    box.put(MAILS[0], "all/INBOX")
    box.put(MAILS[1], "all/[Gmail].Spam")
    run("train", "--ham", box.root / "all")
    assert learned() == {"ham": 1}


def test_a_workbook_is_named_as_such(home):
    (home / "t.xlsx").write_bytes(b"PK\3\4\xff")
    assert "save or unpack" in run("train", "--table", "t.xlsx", status=1).err


def test_a_missing_value_from_pandas_is_an_empty_cell():
    rows = ['{"text": NaN, "label": "spam"}', '{"text": "cheap pills", "label": "spam"}']
    Path("rows.jsonl").write_text("\n".join(rows))
    assert "rows.jsonl:1" in run("train", "--table", "rows.jsonl", status=1).err
    assert learned() == {"spam": 1}


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (lambda: "id,text\n" + "".join(f"{n},word{n}\n" for n in range(5000)), "column of ids"),
        (
            lambda: "label,text\nham,a\nspam," + "word " * (5 << 20),
            "line 3 is over the limit of 24",
        ),
        (
            lambda: 'label,text\nham,"' + ("w" * 999 + "\n") * 26_000 + '"',
            "line 2 is over the limit",
        ),
        (lambda: "label,text\n" + "ham,a b\n" * 20 + "," * (30 << 20), "line 22 has over 1000 col"),
    ],
    ids=["ids", "line", "cell", "commas"],
)
def test_a_table_past_a_limit_is_refused_by_that_limit(home, rows, said):
    (home / "table.csv").write_text(rows())
    assert said in run("train", "--table", "table.csv", "--db", "m.db", status=1).err
    assert not (home / "m.db").exists()
