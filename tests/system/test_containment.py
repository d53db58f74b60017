"""A message that kills or hangs the reader fails alone, under every command."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pdfs
import pytest
from helpers import folder_of, learned, program, run
from neighbours import free_port
from served import served
from synthetic import message

SPAM = message("spam", 500)
# Python loads this into every process. It stands in for a fault in a native parser.
SABOTAGE = """
import os, signal
from spamnb.text import mime

def parse(message, names, parse=mime.parse):
    if b"segfault" in message:
        open(os.path.expanduser("~/tries"), "ab", 0).write(b".")
        os.kill(os.getpid(), signal.SIGSEGV)
    while b"hang" in message[-9:]:
        pass
    return parse(message, names)

mime.parse = parse
"""


@pytest.fixture
def sabotaged(home, monkeypatch):
    (home / "sitecustomize.py").write_text(SABOTAGE)
    monkeypatch.setenv("PYTHONPATH", str(home), prepend=os.pathsep)


@pytest.mark.parametrize("fault", [b"segfault", b"hang"])
def test_watch_names_the_message_leaves_it_and_never_tries_again(db, box, start, sabotaged, fault):
    daemon = start("watch", box.root)
    path = box.put(message("spam", 501) + fault)
    box.put(SPAM)
    daemon.wait_for("moved")
    daemon.wait_for(f"{path.name} in the inbox")
    daemon.stop()
    Path("tries").write_text("")
    assert path.exists() and "reader" not in run("watch", box.root, "--once").err
    assert not Path("tries").read_text()


def test_a_pdf_that_hangs_the_reader_costs_only_its_own_text(db, home, monkeypatch):
    hang = "import pypdf\ndef hang(page):\n  while True: pass\npypdf.PageObject.extract_text = hang"
    (home / "sitecustomize.py").write_text(hang)
    monkeypatch.setenv("PYTHONPATH", str(home), prepend=os.pathsep)
    result = run("classify", stdin=pdfs.mail(pdfs.document([pdfs.line("word")])))
    assert result.out and not result.err


def test_filter_passes_it_on(db, sabotaged):
    assert run("filter", stdin=SPAM + b"segfault").stdout == SPAM + b"segfault"


def test_serve_passes_it_on_and_scores_the_next(db, start, sabotaged):
    server = start("serve", "--listen", f"127.0.0.1:{(port := free_port())}", until="listening")
    spamc = [program("spamc"), "-x", "-d", "127.0.0.1", "-p", str(port)]
    bad = SPAM + b"segfault\n"
    assert subprocess.run(spamc, input=bad, capture_output=True).stdout == bad
    assert b"X-Spam-Flag" in subprocess.run(spamc, input=SPAM, capture_output=True).stdout
    assert "<500@" in server.log


def test_serve_scores_and_learns_the_mail_that_came_with_it(db, home, sabotaged):
    mails = [message("spam", 500 + n) + b"segfault" * (n == 3) for n in range(12)]
    with served(home, "--allow-tell") as server, ThreadPoolExecutor(12) as clients:
        assert list(clients.map(server.verdict, mails)) == ["spam"] * 3 + ["error"] + ["spam"] * 8
        told = [server.http("POST", "/v1/learn?label=spam", raw).status for raw in mails[3:5]]
        assert told == [400, 200]


@pytest.mark.parametrize("count", [3, 900])
def test_train_names_it_and_learns_the_rest(sabotaged, count):
    mails = [message("ham", n) + b"segfault" * (n == 1) for n in range(count)]
    said = run("train", "--ham", folder_of("mail", mails), status=1).err
    assert "0001.eml: it crashes" in said and learned() == {"ham": count - 1}
