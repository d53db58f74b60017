"""Links as evidence. They are only ever read as text."""

import re
from contextlib import suppress
from urllib.parse import unquote

from spamnb.text import addresses, suffixes
from spamnb.text.words import plain, words

MAX_LINKS = 200
MAX_LINK_CHARS = 2000
_KEPT_CHARS = 300
_MOST_WRAPPERS = 4

# Each begins with a literal, which `re` finds many times faster than an alternative.
_IN_TEXT = re.compile(rb"://([^\s<>\"']+)"), re.compile(rb"(www\.[^\s<>\"']+)")
_INNER_LINK = re.compile(rb"http(?<=[/=_]http)s?[:-]"), re.compile(rb"www\.(?<=[/=_]www\.)")
_QUERY = re.compile(rb"\?[^\n]*")
_SHOWN_HOST = re.compile(
    r"\s*+(?:(?:https?://|(?=www\.))(\w[\w.-]+)|(\w[\w.-]+\.[^\W\d_]{2,24})(?:/|\s*+$))"
)
_HOST = re.compile(r"(\s*+(?:https?:[/\\]++|//)?(?:[^/\\?#]*@)?)([^/\\?#:]*+)", re.I)
# These are put around links by the recipient's side, or by a search page, and say nothing.
_WRAPPERS = re.compile(
    r"(?:[\w-]+\.)*(?:safelinks\.protection\.(?:outlook\.com|office365\.us)|urldefense\.(?:com|us)"
    r"|urldefense\.proofpoint\.com|linkprotect\.cudasvc\.com|lm?\.facebook\.com)"
)
_GOOGLES = re.compile(r"(?:https?://)?(?:www\.)?google\.(?:com?\.)?[a-z]{2,3}/(?:url\?|amp/)", re.I)
# Any page can name another in its query, so only these are taken to lead there.
_REDIRECTING = re.compile(
    r"[/.](?:[lr]\d?|cl\d|url|out|go|away|links?|clicks?|track\w*+|redir\w*+)\b", re.I
)
_URLDEFENSE_3 = re.compile(r"/v3/__(.+?)__;")
_URLDEFENSE_2 = re.compile(r"/v2/url\?u=([^&]+)")
_AMP = re.compile(r"/amp/s/(.+)")
# Not `next` or `continue`: a false login page names the real domain there.
_CARRIED = re.compile(
    r"(?:[?&;](?:[qura]|url|uri|to|link|goto|target\w*+|dest\w*+|redir\w*+|adurl)=|\w/)"
    r"(https?(?::|%(?:25)?3a)[^&]++)",
    re.I,
)


def extracted(text: bytes) -> tuple[bytes, list[bytes]]:
    """Return the text without its links, and the links."""
    found = []
    for pattern in _IN_TEXT:
        pieces = pattern.split(text)
        text = b" ".join(pieces[::2])
        found += pieces[1::2]
    return text, found


def link_words(links: list[bytes], tricks: list[str]) -> bytes:
    """Return the words of links, with wrappers and disguises undone and noted in `tricks`.

    A query often holds a secret, so only its presence is kept.
    """
    kept = []
    for link in list(dict.fromkeys(links))[:MAX_LINKS]:
        if link.isascii() and not _may_be_disguised(link[:MAX_LINK_CHARS].lower()):
            kept.append(link[:_KEPT_CHARS])
        else:
            route = _route(link[:MAX_LINK_CHARS].decode(errors="replace"))
            if len(route) > 1:
                tricks.append("redirect")
            kept += [plain(_respelt(each)[:_KEPT_CHARS], tricks) for each in route]
    listed, queries = _QUERY.subn(b"", b"\n".join(kept))
    found = words(listed) + b" ?" * queries
    if b"@" in listed:
        found += b" @"
    return found


def _may_be_disguised(link: bytes) -> bool:
    """Say whether a link in lower case may be encoded, or may carry another."""
    if b"%" in link or b"xn--" in link or b"/amp/" in link or link.startswith(b"urldefense"):
        return True
    return any(pattern.search(link) for pattern in _INNER_LINK)


def names_another_host(target: str, shown: str) -> bool:
    """Say whether a link's text shows one domain while its target leads to another.

    >>> names_another_host("https://evil.gov.uk/", "www.bank.gov.uk")
    True
    """
    named = _SHOWN_HOST.match(shown.lower()) if "." in shown else None
    if not named:
        return False
    if not target.lstrip()[:6].lower().startswith(("http:", "https:", "//")):
        return False
    hosts = []
    for link in _route(target[:MAX_LINK_CHARS]):
        hosts.append(_host(link))
        if not _REDIRECTING.search(link.partition("?")[0][:300]):
            break
    in_url, bare = named.groups()
    shown_host = _host(in_url or bare)
    if shown_host in hosts:
        return False
    if not (in_url or suffixes.has_known_suffix(shown_host)):  # such as report.pdf
        return False
    return _domain(shown_host) not in map(_domain, hosts)


def _route(link: str) -> list[str]:
    """Return where a link leads, after any unknown redirector, which may be a disguise.

    >>> _route("https://urldefense.com/v3/__https://t.example/r?u=http%3A%2F%2Fa.example__;!!x$")
    ['https://t.example/r?u=http%3A%2F%2Fa.example', 'http://a.example']
    """
    route = []
    for _ in range(_MOST_WRAPPERS):
        is_wrapper = _WRAPPERS.fullmatch(_host(link)) or (
            _GOOGLES.match(link) and len(_CARRIED.findall(link)) < 2
        )
        inner = _unwrapped(link) if is_wrapper else _carried(link)
        if inner is None:
            break
        if not is_wrapper:
            route.append(link)
        link = inner
    return [*route, link]


def _unwrapped(link: str) -> str | None:
    """Return the link inside a known wrapper's, some of which have encodings of their own."""
    if found := _URLDEFENSE_3.search(link) or _AMP.search(link):
        return re.sub(r"^(https?:/)(?!/)", r"\1/", found[1])
    if found := _URLDEFENSE_2.search(link):
        return unquote(found[1].replace("-", "%").replace("_", "/"))
    return _carried(link)


def _carried(link: str) -> str | None:
    """Return the link that this one carries in its query or its path."""
    found = _CARRIED.search(link)
    if not found:
        return None
    inner = unquote(found[1])
    is_quoted_twice = "%253" in found[1][:10]
    return unquote(inner) if is_quoted_twice else inner


def _host(link: str) -> str:
    """Return a link's host in one spelling, less any leading "www."."""
    found = _HOST.match(link)
    assert found
    host = unquote(found[2].strip()[:300])
    return (addresses.domain(host) or host.lower()).removeprefix("www.")


def _domain(host: str) -> str:
    """Return the registered domain of a host. An IP address or a bare suffix stays as it is."""
    if host[-1:].isdigit():
        return host
    return suffixes.registrable_domain(host) or host


def _respelt(link: str) -> str:
    """Give the host in letters, as its reader would see it."""
    found = _HOST.match(link)
    assert found
    host = unquote(found[2][:300])
    if "xn--" in host.lower():
        import idna

        with suppress(UnicodeError):
            host = idna.decode(host)
    return found[1] + host + link[found.end() :]
