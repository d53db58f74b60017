"""A message as text for a person, with the words that the model weighed highlighted."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spamnb.reading.message import Content
from spamnb.text import html, mime, transport
from spamnb.text.fields import MAX_FIELD_CHARS, Fields, text_of
from spamnb.text.tokenizer import trimmed
from spamnb.text.words import plain, words

MAX_SHOWN_CHARS = 12_000
_MOST_LINKS = 50
_MOST_LINK_CHARS = 300
_FIELDS = ("Subject", "From", "Reply-To", "To", "Cc", "Date")

_WORD = re.compile(r"([^\W_]+)")
_BREAK = re.compile(r"<(?=br\b|/?(?:p|div|tr|li|h\d|table|blockquote)\b)", re.I)
# They would let mail reorder or hide what is shown around it.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NEW_LINE = "\ue000"  # stands for a line break while HTML's white space is collapsed


class Piece(NamedTuple):
    """A word to highlight, or the text between two such words."""

    text: str
    share: float = 0  # of the score, if it is a word that counted


class Readable(NamedTuple):
    """What a mail client would show of a message, and where its links lead. All is plain text."""

    text: str
    subject: str = ""
    fields: Mapping[str, str] = {}
    links: Sequence[str] = ()


def readable(content: Content) -> Readable:
    """Return the start of a message, with its attachments named."""
    if isinstance(content, str):
        return Readable(_CONTROL.sub("", content[:MAX_SHOWN_CHARS]))
    mail = mime.parse(transport.canonical(trimmed(content)), tuple(map(str.lower, _FIELDS)))
    texts = []
    targets = []
    for part in mail.parts[:20]:
        if part.is_html and part.is_shown:
            page = html.read([_BREAK.sub(_NEW_LINE + "<", part.text)])
            texts.append(_text_of_page(page))
            targets += page.links + page.actions
        elif not part.is_html and (part.is_shown or not part.filename):
            texts.append(part.text[:MAX_SHOWN_CHARS])
        if part.filename:
            texts.append(f"[Attached: {part.filename[:200]}]")
    lines = "\n\n".join(texts)[: 4 * MAX_SHOWN_CHARS].splitlines()
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, lines))).strip("\n")
    fields = {name: _field(mail.fields, name) for name in _FIELDS}
    subject = fields.pop("Subject")
    links = [_shown(target, _MOST_LINK_CHARS) for target in dict.fromkeys(targets)]
    if len(links) > _MOST_LINKS:
        links[_MOST_LINKS:] = [f"and {len(links) - _MOST_LINKS} more"]
    return Readable(_shown(text, MAX_SHOWN_CHARS), subject, fields, links)


def _field(fields: Fields, name: str) -> str:
    """Return every value of a header field, as one line."""
    text = ", ".join(map(text_of, fields.get(name.lower(), ())))
    return _shown(" ".join(text.split()), MAX_FIELD_CHARS)


def _shown(text: str, most: int) -> str:
    return _CONTROL.sub("", text if len(text) <= most else text[:most] + " …")


def _text_of_page(page: html.Page) -> str:
    """Return a page's text with a line for each block, and then what stands in for images."""
    collapsed = " ".join(f"{page.text} {page.alts}".split())
    return re.sub(f" ?{_NEW_LINE} ?", "\n", collapsed)


def pieces(text: str, shares: Mapping[str, float]) -> list[Piece]:
    """Cut a text around the words that have a share of the score.

    >>> pieces("Buy PILLS now", {"pills": 0.5})
    [Piece(text='Buy ', share=0), Piece(text='PILLS', share=0.5), Piece(text=' now', share=0)]
    """
    found = []
    start = 0
    for word in _WORD.finditer(text):
        tokens = words(plain(word[0][:200], [])).decode(errors="replace").split()
        if share := sum(shares.get(token, 0) for token in tokens):
            found += [Piece(text[start : word.start()]), Piece(word[0], share)]
            start = word.end()
    return [*found, Piece(text[start:])]
