"""A message as text for a person, with the words that the model weighed highlighted."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from spamnb.reading.message import Content
from spamnb.text import html, mime, transport
from spamnb.text.tokenizer import trimmed
from spamnb.text.words import plain, words

MAX_SHOWN_CHARS = 12_000

_WORD = re.compile(r"([^\W_]+)")
_BREAK = re.compile(r"<(?=br\b|/?(?:p|div|tr|li|h\d|table|blockquote)\b)", re.I)
# They would let mail reorder or hide what is shown around it.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NEW_LINE = "\ue000"  # stands for a line break while HTML's white space is collapsed


class Piece(NamedTuple):
    """A word to highlight, or the text between two such words."""

    text: str
    share: float = 0  # of the score, if it is a word that counted


def text_of(content: Content) -> str:
    """Return the start of a message as plain text, with its attachments named."""
    if isinstance(content, str):
        return _CONTROL.sub("", content[:MAX_SHOWN_CHARS])
    texts = []
    for part in mime.parse(transport.canonical(trimmed(content)), ()).parts[:20]:
        if part.is_html and part.is_shown:
            texts.append(_text_of_html(part.text))
        elif not part.is_html and (part.is_shown or not part.filename):
            texts.append(part.text[:MAX_SHOWN_CHARS])
        if part.filename:
            texts.append(f"[Attached: {part.filename[:200]}]")
    lines = "\n\n".join(texts)[: 4 * MAX_SHOWN_CHARS].splitlines()
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, lines))).strip("\n")
    if len(text) > MAX_SHOWN_CHARS:
        text = text[:MAX_SHOWN_CHARS] + " …"
    return _CONTROL.sub("", text)


def _text_of_html(source: str) -> str:
    """Return a page's text with a line for each block, and then what stands in for images."""
    page = html.read([_BREAK.sub(_NEW_LINE + "<", source)])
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
