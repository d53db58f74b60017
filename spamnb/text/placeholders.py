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
_MOZILLA_STATUS = re.compile(rb"^x-mozilla-status:[ \t]*+([0-9a-f]{4})\s*?$", re.I | re.M)
_MOZILLA_EXPUNGED = 0x0008
_DELETED_STATUS = re.compile(rb"^(?i:x-status):[ \tA-CE-Z]*+D[ \tA-Z]*+\r?$", re.M)
_FOLDER_DATA_SUBJECT = re.compile(
    rb"^Subject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA", re.M
)
_FOLDER_DATA_ORIGIN = re.compile(rb"\AFrom MAILER[-_]DAEMON|^X-IMAP(?:base)?:", re.M)


def is_placeholder(raw: bytes) -> bool:
    """Is this uncompressed message what mbsync stores in place of one over its MaxSize?

    A stub has the original's headers with a tagged subject, and mbsync's notice as its whole
    body. Spam that imitates one has no body left for itself.
    """
    blank = _BLANK_LINE.search(raw)
    return bool(
        blank
        and _STUB_BODY.fullmatch(raw, blank.end())
        and _STUB_SUBJECT.search(raw, 0, blank.start())
    )


def is_deleted(raw: bytes) -> bool:
    """Is this entry of an mbox only waiting for its mail program to compact the file?"""
    head = _head(raw)
    status = _MOZILLA_STATUS.search(head)
    if status and int(status[1], 16) & _MOZILLA_EXPUNGED:
        return True
    return bool(_DELETED_STATUS.search(head))


def is_folder_data(raw: bytes) -> bool:
    """Is this the entry in which Alpine, UW IMAP or Dovecot keeps an mbox's UIDs?"""
    head = _head(raw)
    return bool(_FOLDER_DATA_SUBJECT.search(head) and _FOLDER_DATA_ORIGIN.search(head))


def _head(raw: bytes) -> bytes:
    blank = _BLANK_LINE.search(raw)
    return raw[: blank.start()] if blank else raw
