"""bzip2 and Dovecot's lz4, wherever mail comes in. test_dovecot.py has Dovecot write them."""

from pathlib import Path

import pytest
from helpers import entry, run, unstamped
from samples import each_method
from synthetic import message

from spamnb.errors import InputError
from spamnb.text import transport

SPAM, HAM = message("spam", 500), message("ham", 500)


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
