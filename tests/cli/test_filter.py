import gzip
import os
import random
import re
import subprocess
import sys

import pytest
from helpers import SPAMNB, configure, program, recipe, run, unstamped
from synthetic import message

from spamnb.delivery.stamp import Stamp, stamp_for, stamped
from spamnb.model.model import Model

SPAM, HAM = message("spam", 500), message("ham", 500)
FROM_LINE = b"From a@b.example Mon Mar  2 10:00:00 2026\n"


def test_spam_and_ham_get_their_headers(db):
    spam, ham = (run("filter", stdin=raw).stdout for raw in (SPAM, HAM))
    assert re.match(
        rb"X-Spamnb: spam; probability=\d\.\d{4}\n"
        rb"X-Spam-Status: Yes, score=\d+\.\d required=5\.0\nX-Spam-Flag: YES\nFrom:",
        spam,
    )
    assert re.match(rb"X-Spamnb: ham; .*\nX-Spam-Status: No, .*\nFrom:", ham)
    assert (unstamped(spam), unstamped(ham)) == (SPAM, HAM)


def test_headers_go_below_the_from_line_in_the_messages_line_ending(db):
    raw = FROM_LINE + HAM.replace(b"\n", b"\r\n")
    out = run("filter", stdin=raw).stdout
    assert re.match(re.escape(FROM_LINE) + rb"X-Spamnb: .*\r\nX-Spam-Status: .*\r\nFrom:", out)


def test_forged_verdicts_are_replaced_but_the_body_is_not_touched(db):
    forged, body = b"x-SPAMNB : ham;\n\tprobability=0\nX-Spam-Flag:\n NO\n", b"X-Spam-Flag: NO\n"
    out = run("filter", stdin=SPAM.replace(b"To:", forged + b"To:") + body).stdout
    assert out == run("filter", stdin=SPAM + body).stdout and out.endswith(SPAM + body)


def test_any_bytes_are_judged_and_only_our_headers_change(db):
    chance = random.Random(0)
    pieces = [
        *(
            FROM_LINE,
            b"\n",
            b"\r\n",
            b"\r",
            b" ",
            b"\t",
            b"\0",
            b"\xef\xbb\xbf",
            b"\xff",
            b"--x",
            b":",
        ),
        *(
            b"Subject: =?utf-8?b?",
            b"Content-Type: multipart/mixed; boundary=x\n",
            b"<a href=",
            b"&#x",
        ),
        *(
            b"Content-Type: text/html\n",
            b"Content-Transfer-Encoding: base64\n",
            b"<p style='",
            b">",
        ),
        *(b"Content-Type: message/rfc822\n", b"; charset=utf-16", b"http://", b"Received: ", b"a"),
    ]
    with Model(str(db)) as model:
        for _ in range(3000):
            raw = b"".join(
                chance.choice(pieces) if chance.random() < 0.9 else chance.randbytes(3)
                for _ in range(chance.randrange(25))
            )
            verdict, probability, *_ = model.judge_one(raw)
            stamp = Stamp(verdict, probability, 0)
            out = b"".join(stamped(raw, stamp))
            assert re.sub(rb"X-Spam(nb|-Status|-Flag): .*\n", b"", out) == raw
            assert b"".join(stamped(out, stamp)) == out or b"\n" not in raw.strip(b"\n")


def test_compressed_mail_is_judged_but_not_stamped(db):
    assert run("filter", "--exit-status", stdin=(raw := gzip.compress(SPAM))).stdout == raw


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["filter", "--db", "missing.db"], "no model"),
        (["--db", "/", "filter"], "cannot be opened"),
        (["filter", "--config", "missing.toml"], "missing.toml"),
        (["--bogus", "filter"], "bogus"),
        (["--db", "filter"], "needs a value"),
        (["filter", "--spam-cutoff", "9"], "--spam-cutoff"),
        (["filter", "--deadline", "0.001"], "no verdict within"),
    ],
)
def test_on_any_failure_the_original_goes_out(db, arguments, cause):
    result = run(*arguments, stdin=SPAM)
    assert result.stdout == SPAM and cause in result.err
    run(*arguments, "--on-error", "defer", stdin=SPAM, status=75)
    run(*arguments, "--exit-status", stdin=SPAM, status=3)


def test_a_bad_config_passes_the_mail(db):
    configure("spam_cutof = 0.9")
    assert run("filter", stdin=SPAM).stdout == SPAM


@pytest.mark.parametrize(
    "sabotage", ["raise ImportError", "print('noise'); import os; os.abort()", "while True: pass"]
)
def test_a_broken_crashing_or_hanging_library_passes_the_mail(db, home, sabotage):
    (home / "numpy.py").write_text(sabotage)
    result = subprocess.run(
        [SPAMNB, "filter", "--deadline", "1"],
        input=SPAM,
        capture_output=True,
        env=os.environ | {"PYTHONPATH": str(home)},
    )
    assert (result.returncode, result.stdout) == (0, SPAM) and b"unchanged" in result.stderr


def test_the_filter_imports_neither_click_nor_scipy(db, home):
    for name in ("click", "scipy"):
        (home / f"{name}.py").write_text("raise ImportError")
    run("filter", "--on-error=defer", stdin=SPAM, env=os.environ | {"PYTHONPATH": str(home)})


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_failed_write_defers(db):
    with open("/dev/full", "wb") as full:
        assert subprocess.run([SPAMNB, "filter"], input=SPAM, stdout=full).returncode == 75


def test_exit_statuses_are_bogofilters(db):
    for raw, status in ((SPAM, 0), (HAM, 1), (b"", 2)):
        run("filter", "--exit-status", stdin=raw, status=status)


@pytest.mark.parametrize(("megabytes", "is_stamped"), [(50, True), (101, False)])
def test_huge_mail_is_delivered_whole(db, megabytes, is_stamped):
    raw = HAM + (b"A" * 63 + b"\n") * (megabytes << 14)
    out = run("filter", "--deadline", "60", stdin=raw).stdout
    assert out.endswith(raw) and out.startswith(b"X-Spamnb") == is_stamped


def test_only_spam_reaches_five_points():
    assert stamp_for("spam", 0.95, 0.95, 0.95).points == 5.0
    assert stamp_for("unsure", 0.999, 0.999, 0.95).points == 4.9


@pytest.mark.parametrize(
    ("agent", "file"), [("procmail", ".procmailrc"), ("maildrop", ".mailfilter")]
)
def test_the_documented_recipes_deliver(db, box, home, agent, file):
    # Both agents reset HOME from the password file.
    text = recipe(f"~/{file}", {"$HOME": home, "spamnb filter": f"spamnb filter --db {db}"})
    (home / file).write_text(text)
    (home / file).chmod(0o600)
    box.folder(".Junk")
    command = [program(agent), *["-m"] * (agent == "procmail"), home / file]
    for raw in (SPAM, HAM):
        subprocess.run(command, input=raw, check=True)
    db.write_bytes(b"damaged")
    subprocess.run(command, input=(late := message("spam", 501)), check=True)
    assert [box.where(raw) for raw in (SPAM, HAM, late)] == [[".Junk"], [""], [""]]
    assert {unstamped(raw).rstrip() for raw in box.contents()} == {
        m.rstrip() for m in (SPAM, HAM, late)
    }
