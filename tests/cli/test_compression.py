"""bzip2 and Dovecot's lz4, wherever mail comes in. test_imap.py has Dovecot write them."""

import bz2
from pathlib import Path

import lz4.block
import pytest
from helpers import entry, run, unstamped
from synthetic import message

from spamnb.errors import InputError
from spamnb.text import transport

SPAM, HAM = message("spam", 500), message("ham", 500)


def dovecot_lz4(raw, size=1 << 16):
    chunks = (raw[start : start + size] for start in range(0, len(raw), size))
    blocks = (lz4.block.compress(chunk, store_size=False) for chunk in chunks)
    head = b"Dovecot-LZ4\x0d\x2a\x9b\xc5" + size.to_bytes(4)
    return head + b"".join(len(block).to_bytes(4) + block for block in blocks)


each_method = pytest.mark.parametrize("compress", [bz2.compress, dovecot_lz4], ids=["bz2", "lz4"])


@each_method
def test_a_message_and_an_mbox_are_learned(db, box, compress):
    box.put(compress(SPAM))
    mails = [HAM, message("ham", 501)]
    Path("box").write_bytes(compress(b"".join(b"From -\n%b\n" % raw for raw in mails)))
    assert run("train", "--spam", box.root, "--ham", "box").out.startswith("3 new")
    assert all(map(entry, [SPAM, *mails]))


@each_method
def test_filter_judges_it_and_adds_no_header(db, compress):
    assert run("filter", "--exit-status", stdin=compress(SPAM)).stdout == compress(SPAM)


@each_method
def test_a_bomb_is_refused(monkeypatch, compress):
    monkeypatch.setattr(transport, "MAX_MESSAGE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="1 MiB"):
        transport.decompress(compress(bytes(4 << 20))[:-1])  # the cut must never be reached


@each_method
def test_damage_is_reported(db, compress):
    packed = compress(SPAM)
    for damaged in (packed[:17], packed[:21], packed[:-5], packed[:23] + b"\xff" * 999):
        with pytest.raises(InputError, match="damaged"):
            transport.decompress(damaged)
    assert "damaged" in run("train", "--spam", stdin=packed[:-5], status=1).err


@pytest.mark.parametrize("field", [b"BZh: x\n", b"BZh9: x\n", b"BZh91AY&SY: not bzip2\n"])
def test_plain_mail_may_start_like_bzip2(db, field):
    assert run("train", "--spam", stdin=field + SPAM).out.startswith("1 new")
    stamped = run("filter", stdin=field + SPAM).stdout
    assert stamped.startswith(b"X-Spamnb: spam") and unstamped(stamped) == field + SPAM
