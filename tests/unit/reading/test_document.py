"""A document's identity."""

import hashlib
import unicodedata

from spamnb.reading.message import identity_of


def test_a_long_text_keeps_its_identity():
    text = "a\u0301\u0316 b\n\n c " * 20_000 + "e" + "\u0301\u0316\u0344\u2014" * 300
    words = " ".join(unicodedata.normalize("NFC", text).split())
    assert identity_of(text) == hashlib.sha256(f"text 0\n{words}".encode()).hexdigest()[:32]
