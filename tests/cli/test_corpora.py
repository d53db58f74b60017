"""The scripts in corpora/: laying out a corpus, and the demo."""

import hashlib
import io
import subprocess
import sys
import tarfile

from helpers import ROOT
from synthetic import message


def test_the_corpus_is_laid_out_by_arrival_from_either_kind_of_archive(home):
    ham, spam = (
        b"Received: by x; %d Aug 2002 10:00 +0000\n" % day + message("ham", day) for day in (9, 2)
    )
    members = {
        f"easy_ham/00001.{hashlib.md5(ham).hexdigest()}": ham,
        f"package/data/spam-1/00001.{'0' * 32}.txt": spam,
        f"package/data/spam-1/00001.{'0' * 32}.json": b"{}",
        "easy_ham/cmds": b"",
    }
    with tarfile.open("mail.tar.bz2", "w:bz2") as archive:
        for name, raw in members.items():
            (member := tarfile.TarInfo(name)).size = len(raw)
            archive.addfile(member, io.BytesIO(raw))
    command = [sys.executable, ROOT / "corpora/spamassassin.py", "out", "--archive", "mail.tar.bz2"]
    assert "2 messages in out; 1 match" in subprocess.check_output(command, text=True)
    rows = map(str.split, (home / "out/index").read_text().splitlines())
    assert [(y, (home / "out" / path).read_bytes()) for y, path in rows] == [
        ("spam", spam),
        ("ham", ham),
    ]
    assert "Apache SpamAssassin" in (home / "out/CREDIT").read_text()


def test_the_demo_sorts_its_sample():
    result = subprocess.run(
        [sys.executable, ROOT / "corpora/demo.py"], capture_output=True, text=True
    )
    assert result.returncode == 0 and result.stdout.count("  Junk   spam/") == 4, result.stderr
