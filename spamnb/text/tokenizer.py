"""A message or a plain text to its tokens."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from spamnb.text import headers, links, mime
from spamnb.text.bag import Run
from spamnb.text.fields import Fields
from spamnb.text.headers import header_runs
from spamnb.text.transport import canonical
from spamnb.text.words import MAX_TEXT_CHARS, plain, prose, words

if TYPE_CHECKING:
    from spamnb.text.html import Page

# Raise this whenever a message's tokens change, so that `status` can count stale bags.
TOKENIZER_VERSION = 3
FIRST_WITH_ZONES = 3
# Of a larger message only each end is read: the middle is the inside of an attachment.
END_BYTES = 2 << 20
_MOST_NAMED = 100  # parts whose file names count


class Outline(NamedTuple):
    """How the HTML that a client shows is built."""

    links: Sequence[str] = ()
    images: Sequence[str] = ()
    html_chars: int = 0


class Tokenized(NamedTuple):
    runs: list[Run]
    subject: str
    sender: str = ""
    fields: Fields = {}
    outline: Outline = Outline()


def tokenize_mails(
    raws: Iterable[bytes], more_fields: tuple[str, ...] = (), *, with_pdfs: bool = True
) -> list[Tokenized]:
    """Tokenize unwrapped messages, and also cut out the header fields that the caller names.

    Each stage takes every message in turn, which keeps its code in the processor's cache.
    """
    names = tuple(dict.fromkeys(headers.FIELDS + more_fields))
    mails = [mime.parse(_ends(canonical(trimmed(raw)), END_BYTES), names) for raw in raws]
    tricks = [["broken-mime"] if mail.broken else [] for mail in mails]
    heads = list(map(header_runs, [mail.fields for mail in mails], tricks))
    pages = [_page(mail, is_shown=True) for mail in mails]
    bodies = list(map(_body_runs, mails, [head.subject for head in heads], pages, tricks))
    pdf_texts = [_text_of_pdfs(mail) if with_pdfs else "" for mail in mails]
    asides = list(map(_aside_runs, mails, pages, pdf_texts))
    return [
        Tokenized(
            head.runs + body + aside, head.subject, head.sender, mail.fields, _outline(mail, page)
        )
        for mail, head, page, body, aside in zip(mails, heads, pages, bodies, asides, strict=True)
    ]


def tokenize_text(text: str) -> Tokenized:
    """Tokenize a document that has no headers."""
    if not text.strip():
        return Tokenized([], text)
    # Present in every text, as headers are in mail, it lets the model learn a default lean.
    return Tokenized([(b"part:", b"text/plain"), *_text_runs(text, [], [])], text)


def trimmed(raw: bytes) -> bytes:
    """Drop the part of a message that will not be read. This leaves END_BYTES once CRs are gone."""
    return _ends(raw, 2 * END_BYTES + 4096)


def trimmed_content(content: bytes | str) -> bytes | str:
    return trimmed(content) if isinstance(content, bytes) else content[: 2 * MAX_TEXT_CHARS]


def _ends(message: bytes, size: int) -> bytes:
    return message if len(message) <= 2 * size else message[:size] + message[-size:]


def _page(mail: mime.Mail, *, is_shown: bool) -> "Page | None":
    if html := [part.text for part in mail.parts if part.is_html and part.is_shown == is_shown]:
        from spamnb.text.html import read  # slow to import

        return read(html)
    return None


def _text_of_pdfs(mail: mime.Mail) -> str:
    if files := [part.pdf for part in mail.parts if part.pdf]:
        from spamnb.text import pdf  # slow to import

        return pdf.text(files)
    return ""


def _body_runs(mail: mime.Mail, subject: str, page: "Page | None", tricks: list[str]) -> list[Run]:
    runs = []
    texts = [subject]
    if page:
        texts.append(" ".join(page.text.split()))
        # Most repeats go before the pieces are cut into words, which is the quicker way.
        runs.append((b"html:", _distinct(words(_distinct(page.markup[:MAX_TEXT_CHARS])))))
        tricks += page.tricks
    for number, part in enumerate(mail.parts):
        runs.append((b"part:", part.media_type.encode("ascii", "ignore")))
        if part.filename and number < _MOST_NAMED:
            runs.append((b"file:", words(plain(part.filename[-200:], tricks))))
        if part.text and part.is_shown and not part.is_html:
            texts.append(part.text[:MAX_TEXT_CHARS])
    return runs + _text_runs("\n".join(texts), _targets(page), tricks)


def _distinct(pieces: bytes) -> bytes:
    return b" ".join(dict.fromkeys(pieces.split()))


def _outline(mail: mime.Mail, page: "Page | None") -> Outline:
    if not page:
        return Outline()
    html_chars = sum(len(part.text) for part in mail.parts if part.is_html and part.is_shown)
    return Outline(page.links, page.images, html_chars)


def _aside_runs(mail: mime.Mail, page: "Page | None", pdf_text: str) -> list[Run]:
    """Tokenize attachments and what stands in for images.

    An attachment may be all that a message says, so its opening counts as the body's does.
    """
    if not page and all(part.is_shown for part in mail.parts):
        return []
    texts = [part.text for part in mail.parts if not (part.is_shown or part.is_html)]
    attached = _page(mail, is_shown=False)
    texts += [attached.text, attached.alts] if attached else []
    alts, alt_links = links.extracted(plain(page.alts[:MAX_TEXT_CHARS] if page else "", []))
    text, text_links = links.extracted(plain("\n".join([*texts, pdf_text])[:MAX_TEXT_CHARS], []))
    urls = links.link_words(_targets(attached) + alt_links + text_links, [])
    wording = [run for run in prose(text) if run[0] != b"length:"] if text.strip() else []
    return [(b"", words(alts)), (b"url:", urls), *wording]


def _targets(page: "Page | None") -> list[bytes]:
    every = page.links + page.images + page.actions if page else []
    targets = (each for each in every if not each.startswith(("cid:", "data:")))
    return [each[: links.MAX_LINK_CHARS].encode(errors="replace") for each in targets]


def _text_runs(text: str, targets: list[bytes], tricks: list[str]) -> list[Run]:
    readable, found = links.extracted(plain(text[:MAX_TEXT_CHARS], tricks))
    urls = links.link_words(targets + found, tricks)
    return [
        (b"trick:", " ".join(dict.fromkeys(tricks)).encode()),
        (b"url:", urls),
        *prose(readable),
    ]
