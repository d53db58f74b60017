"""Mail as other programs export it, and models that were taught by an older reading."""

import base64
import json
import shutil
from pathlib import Path

import pytest
import zstandard
from helpers import ROOT, configure, document_of, learned, run
from synthetic import message

CASES = ROOT / "tests/fixtures/reading"


def test_gmails_export_and_a_time_of_day_in_a_body():
    assert "left out 1 that Gmail" in run("train", "--ham", CASES / "takeout-labels.mbox").err
    assert learned() == {"ham": 1}
    assert len(run("classify", CASES / "mbox-from-line.mbox").out.splitlines()) == 2


def test_apple_mails_folder():
    data = Path("In.mbox/1F/Data")
    for name in ("Messages", "Attachments/1"):
        (data / name).mkdir(parents=True)
    shutil.copy(CASES / "emlx.emlx", data / "Messages/1.emlx")
    for other in (data / "Attachments/1/a.txt", Path("In.mbox/Info.plist")):
        other.write_text("no mail")
    assert run("train", "--ham", "In.mbox").out.startswith("1 new")


MBOX = b"".join(b"From a@b Mon Mar  2 10:00:00 2026\n%b\n" % message("ham", n) for n in range(9))
SKIPPABLE = b"\x50\x2a\x4d\x18\x04\0\0\0abcd"


@pytest.mark.parametrize(
    "saved",
    [
        MBOX.replace(b"\n", b"\r"),
        MBOX.decode().replace("\n", "\r\n").encode("utf-16"),
        zstandard.compress(MBOX[:999]) + zstandard.compress(MBOX[999:]),
        SKIPPABLE + zstandard.compress(MBOX[:999]) + SKIPPABLE + zstandard.compress(MBOX[999:]),
    ],
    ids=range(4),
)
def test_an_mbox_in_any_form_is_the_same_messages(saved):
    run("train", "--ham", stdin=MBOX)
    assert run("train", "--ham", stdin=saved).out.startswith("0 new, 9 known")


def test_a_cut_zstd_file_is_reported():
    assert "cut short" in run("train", "--ham", stdin=zstandard.compress(MBOX)[:-9], status=1).err


def test_an_emptied_model_is_not_taken_for_a_new_one(db):
    Path(db).write_bytes(b"")
    for command in (["status"], ["train", "--ham"]):
        assert "is an empty file" in run(*command, stdin=message("ham", 0), status=1).err


def test_the_textbook_alpha_in_the_config_leaves_the_default_model_alone(db):
    before = run("classify", stdin=message("spam", 500)).out
    configure("alpha = 1")
    assert run("classify", stdin=message("spam", 500)).out == before


def test_watch_refreshes_the_stale_messages_that_it_still_has(db, box):
    mails = [message("ham", n) for n in range(150)]
    lines = [json.loads(line) for line in run("export").out.splitlines()]
    old_bag = base64.b64encode(document_of("old words").bag.pack()).decode()
    aged = [
        line | {"tokenizer": 1, "bag": old_bag} if line.get("label") == "ham" else line
        for line in lines
    ]
    Path(db).unlink()
    run("import", stdin="\n".join(map(json.dumps, aged)).encode())
    for raw in mails:
        box.put(raw, flags="")
    assert "refreshed 150" in run("watch", box.root, "--once").err
    status = json.loads(run("status", "--json").out)
    assert (status["stale"], status["messages"]) == (70, {"ham": 220, "spam": 60})
    run("check")
