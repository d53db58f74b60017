"""The client of `serve` takes no broken reply for the mail."""

import socket
import threading
from contextlib import contextmanager

import pytest
from synthetic import message

from spamnb.delivery import client

SPAM, HAM = message("spam", 500), message("ham", 500)


def is_served(**options):
    return client.filtered(SPAM, options, 30) is not None


@contextmanager
def answering(reply):
    def answer():
        with listener.accept()[0] as connection:
            connection.recv(1 << 16)
            connection.sendall(reply)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("spamnb.sock")
        listener.listen()
        (thread := threading.Thread(target=answer, daemon=True)).start()
        yield
        thread.join(30)
        assert not thread.is_alive()


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"\xff nonsense",
        b"SPAMD/1.1 75 EX_TEMPFAIL\r\n",
        b"SPAMD/1.1 0 EX_OK\r\nContent-length: 4\r\nSpam: True ; 9 / 5\r\n\r\nmail",
        b"SPAMD/1.1 0 EX_OK\r\nContent-length: 900\r\nVerdict: spam\r\n\r\ncut short",
    ],
    ids=["silence", "nonsense", "refusal", "another spamd", "cut short"],
)
def test_no_broken_reply_is_taken_for_the_mail(monkeypatch, reply):
    monkeypatch.setenv("XDG_RUNTIME_DIR", ".")
    with answering(reply):
        assert not is_served()
    assert not is_served()  # the socket is now stale
