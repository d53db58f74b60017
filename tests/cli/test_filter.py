"""`filter`: the headers that it adds, and that the mail goes out whatever fails."""

import gzip
import os
import re
import subprocess
import sys

import pytest
from helpers import SPAMNB, configure, run, unstamped
from samples import FROM_LINE
from synthetic import message

SPAM, HAM = message("spam", 500), message("ham", 500)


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


@pytest.mark.parametrize(
    "raw", [gzip.compress(SPAM, mtime=0), b"%d\n%b" % (len(SPAM), SPAM)], ids=["gzip", "emlx"]
)
def test_wrapped_mail_is_judged_but_not_stamped(db, raw):
    assert run("filter", "--exit-status", stdin=raw).stdout == raw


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
    result = run(*arguments, stdin=SPAM, cold=True)
    assert result.stdout == SPAM and cause in result.err
    run(*arguments, "--on-error", "defer", stdin=SPAM, status=75, cold=True)
    run(*arguments, "--exit-status", stdin=SPAM, status=3, cold=True)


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
