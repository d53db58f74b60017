"""A message or a plain text to its tokens."""

import re

from spamnb.text import mime
from spamnb.text.headers import header_tokens, subject_of
from spamnb.text.transport import canonical
from spamnb.text.words import LINK, MAX_TEXT_CHARS, plain, prefixed, prose, words

# Raise this whenever a message's tokens change, so that `status` can count stale bags.
TOKENIZER_VERSION = 1
MAX_HTML_CHARS = 1 << 20
MAX_LINKS = 200
# Of a larger message only each end is read: the middle is the inside of an attachment.
END_BYTES = 2 << 20

_LINK_PARTS = re.compile(
    r"\s*(?:([a-z]{2,10}):)?(?://(?:[^/?#@]*(@))?)?([^/?#]*)([^?#]*)(\??)", re.I
)
_SHOWN_HOST = re.compile(
    r"\s*(?:https?://(\w[\w.-]+)|(www\.[\w.-]+|\w[\w.-]+\.[a-z]{2,6})(?:/|\s*$))"
)


def read_mail(raw: bytes) -> tuple[list[bytes], str]:
    """Return the tokens and subject of an uncompressed message, however transport left it."""
    margin = 2 * END_BYTES + 4096  # enough to leave END_BYTES once CRs are gone
    message = _ends(canonical(_ends(raw, margin)), END_BYTES)
    mail = mime.parse(message)
    tricks = ["broken-mime"] if mail.broken else []
    tokens = header_tokens(mail.headers, tricks)
    texts, links = [subject_of(mail.headers)], []
    html = "".join(part.text or "" for part in mail.parts if part.media_type == "text/html")
    for part in mail.parts:
        tokens.append(b"part:" + part.media_type[:80].encode("ascii", "ignore").replace(b" ", b""))
        if part.filename:
            tokens += prefixed(b"file:", words(plain(part.filename[-200:], tricks)))
        if part.text and part.media_type != "text/html":
            texts.append(part.text[:MAX_TEXT_CHARS])
    if html:
        from spamnb.text.html import read  # slow to import

        page = read(html[:MAX_HTML_CHARS])
        texts.insert(1, " ".join(page.text.split()))
        tokens += prefixed(
            b"html:", set(words(page.markup[:MAX_TEXT_CHARS].encode("ascii", "ignore")))
        )
        links = [target for target, _ in page.links]
        tricks += page.tricks
        if any(_names_another_host(*link) for link in page.links):
            tricks.append("link-mismatch")
    if b"\n" not in message and not texts[0] and mail.headers:
        texts.append(message.decode(errors="replace"))  # a lone line that only looks like a field
    return tokens + _text_tokens("\n".join(texts), links, tricks), texts[0]


def text_tokens(text: str) -> list[bytes]:
    """Tokenize a document that has no headers."""
    tokens = _text_tokens(text, [], [])
    # Present in every text, as headers are in mail, it lets the model learn a default lean.
    return [b"part:text/plain", *tokens] if tokens else []


def _ends(message: bytes, size: int) -> bytes:
    return message if len(message) <= 2 * size else message[:size] + message[-size:]


def _text_tokens(text: str, links: list[str], tricks: list[str]) -> list[bytes]:
    text = text[:MAX_TEXT_CHARS]
    lowered = text.lower()
    if "://" in lowered or "www." in lowered:
        links = links + LINK.findall(text)
        text = LINK.sub(" ", text)
    tokens = prose(plain(text, tricks))
    for link in list(dict.fromkeys(links))[:MAX_LINKS]:
        tokens += _link_tokens(link, tricks)
    return tokens + [b"trick:" + trick.encode() for trick in set(tricks)]


def _link_tokens(link: str, tricks: list[str]) -> list[bytes]:
    """A query often holds a secret, so only its presence is kept."""
    scheme, user, host, path, query = _split_link(link)
    if scheme in ("cid", "data"):
        host = path = ""
    found = words(plain(f"{scheme} {host} {path[:200]}", tricks))
    return prefixed(b"url:", found + [mark.encode() for mark in (user, query) if mark])


def _split_link(link: str) -> tuple[str, ...]:
    parts = _LINK_PARTS.match(link[:500].lower())
    assert parts
    return parts.groups("")


def _names_another_host(target: str, shown: str) -> bool:
    named = _SHOWN_HOST.match(shown.lower())
    if not named:
        return False
    scheme, _, host, *_ = _split_link(target)
    return scheme.startswith("http") and _site(host) != _site(named[1] or named[2])


def _site(host: str) -> list[str]:
    labels = host.partition(":")[0].rstrip(".").split(".")
    under_country = len(labels[-1]) == 2 and labels[-2:-1] in (["co"], ["com"], ["org"], ["ac"])
    return labels[-3:] if under_country else labels[-2:]
