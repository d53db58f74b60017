"""Correspondents and lists under a running daemon and `serve`."""

import subprocess

from helpers import program, run
from letters import ANN, judged, letter, mail
from neighbours import free_port

from spamnb import Classifier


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
