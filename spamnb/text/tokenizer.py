"""A message or a plain text to its tokens."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from spamnb.text import links, mime
from spamnb.text.bag import Run
from spamnb.text.headers import header_runs
from spamnb.text.sender import Facts, facts_of
from spamnb.text.transport import canonical
from spamnb.text.words import MAX_TEXT_CHARS, plain, prose, words

if TYPE_CHECKING:
    from spamnb.text.html import Page

# Raise this whenever a message's tokens change, so that `status` can count stale bags.
TOKENIZER_VERSION = 2
MAX_HTML_CHARS = 1 << 20
# Of a larger message only each end is read: the middle is the inside of an attachment.
END_BYTES = 2 << 20


class Tokenized(NamedTuple):
    runs: list[Run]
    subject: str
    sender: str = ""
    facts: Facts | None = None


def read_mails(raws: Iterable[bytes]) -> list[Tokenized]:
    """Read uncompressed messages, however transport left them.

    Each stage takes every message in turn, which keeps its code in the processor's cache.
    """
    margin = 2 * END_BYTES + 4096  # enough to leave END_BYTES once CRs are gone
    messages = [_ends(canonical(_ends(raw, margin)), END_BYTES) for raw in raws]
    mails, facts = list(map(mime.parse, messages)), list(map(facts_of, messages))
    tricks = [["broken-mime"] * mail.broken for mail in mails]
    heads = list(map(header_runs, [mail.headers for mail in mails], tricks))
    pages = list(map(_page, mails))
    bodies = list(map(_body_runs, mails, [head.subject for head in heads], pages, tricks))
    return [
        Tokenized(head.runs + body, head.subject, head.sender, known)
        for head, body, known in zip(heads, bodies, facts, strict=True)
    ]


def read_text(text: str) -> list[Run]:
    """Tokenize a document that has no headers."""
    # Present in every text, as headers are in mail, it lets the model learn a default lean.
    return [(b"part:", b"text/plain"), *_text_runs(text, [], [])] if text.strip() else []


def _ends(message: bytes, size: int) -> bytes:
    return message if len(message) <= 2 * size else message[:size] + message[-size:]


def _page(mail: mime.Mail) -> "Page | None":
    if html := [part.text for part in mail.parts if part.text and part.media_type == "text/html"]:
        from spamnb.text.html import read  # slow to import

        return read("".join(html)[:MAX_HTML_CHARS])
    return None


def _body_runs(mail: mime.Mail, subject: str, page: "Page | None", tricks: list[str]) -> list[Run]:
    runs, texts, targets = [], [subject], []
    if page:
        texts.append(" ".join(page.text.split()))
        markup = words(page.markup[:MAX_TEXT_CHARS])
        runs.append((b"html:", b" ".join(dict.fromkeys(markup.split()))))
        tricks += page.tricks
        if any(map(links.names_another_host, page.targets, page.shown)):
            tricks.append("link-mismatch")
        targets = [
            plain(t[:300], tricks) for t in page.targets if not t.startswith(("cid:", "data:"))
        ]
    for media_type, filename, text in mail.parts:
        runs.append((b"part:", media_type.encode("ascii", "ignore").replace(b" ", b"")))
        if filename:
            runs.append((b"file:", words(plain(filename[-200:], tricks))))
        if text and media_type != "text/html":
            texts.append(text[:MAX_TEXT_CHARS])
    return runs + _text_runs("\n".join(texts), targets, tricks)


def _text_runs(text: str, targets: list[bytes], tricks: list[str]) -> list[Run]:
    readable, found = links.extracted(plain(text[:MAX_TEXT_CHARS], tricks))
    return [
        (b"trick:", " ".join(dict.fromkeys(tricks)).encode()),
        (b"url:", links.link_words(targets + found)),
        *prose(readable),
    ]
