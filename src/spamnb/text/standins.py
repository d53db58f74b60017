"""Recognise what sits in a mailbox like a message, but is none. No I/O."""

import re

_BLANK_LINE = re.compile(rb"\n\r*\n")
_STUB_SUBJECT = re.compile(rb"^subject: ?\[placeholder\] ", re.I | re.M)
# mbsync 1.4 names the mode ReNew. 1.5 names it Upgrade, and may add the last sentence.
_STUB_BODY = re.compile(
    rb"Having a size of [\d.]{1,12}[KM]iB, this message is over the MaxSize limit\.\s++"
    rb"Flag it and sync again \(Sync mode \w{1,12}\) to fetch its real contents\.\s*+"
    rb"(?:The original message is flagged as important\.\s*+)?"
)


def is_stub(raw: bytes) -> bool:
    """Is this uncompressed message what mbsync stores in place of one over its MaxSize?

    A stub has the original's headers with a marked subject, and mbsync's notice as its whole
    body. Spam that imitates one has no body left for itself.
    """
    blank = _BLANK_LINE.search(raw)
    return bool(
        blank
        and _STUB_BODY.fullmatch(raw, blank.end())
        and _STUB_SUBJECT.search(raw, 0, blank.start())
    )
