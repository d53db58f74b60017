"""Parsing spamd's requests, whole, in pieces or broken."""

import random
import zlib

import pytest
from samples import request
from synthetic import message

from spamnb.server import spamd

SPAM, HAM = message("spam", 500), message("ham", 500)


def test_a_request_may_arrive_a_byte_at_a_time():
    reader, data = (
        spamd.RequestParser(9999),
        request("CHECK", zlib.compress(HAM), extra="Compress: zlib\r\n"),
    )
    *early, last = (reader.feed(bytes([byte])) for byte in data)
    assert not any(early) and last.message == HAM


@pytest.mark.parametrize(
    "data",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        b"x" * 9000,
        request("PROCESS", HAM)[:-1],
        request("PROCESS", HAM) + b"more",
        request("PROCESS", b""),
        request("PROCESS", bytes(10_000)),
        request("PROCESS", zlib.compress(bytes(10_000)), extra="Compress: zlib\r\n"),
        request("PROCESS", zlib.compress(HAM)[:-9], extra="Compress: zlib\r\n"),
        b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n",
    ],
    ids=range(9),
)
def test_a_broken_request_is_refused(data):
    reader = spamd.RequestParser(9999)
    with pytest.raises(spamd.Refusal):
        reader.feed(data) or reader.feed(b"")


def test_mangled_requests_are_served_or_refused_and_nothing_else():
    chance, served = random.Random(0), 0
    for _ in range(2000):
        data, reader = bytearray(request("PROCESS", b"a: b\n\nc")), spamd.RequestParser(99)
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            served += len((reader.feed(bytes(data)) or reader.feed(b"")).message) > 0
        except spamd.Refusal as refusal:
            assert refusal.reply.count(b"\n") == 1
    assert 0 < served < 2000
