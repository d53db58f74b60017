"""The text inside one part of a message, whatever its encoding and format."""

import binascii
import re
from itertools import islice

from spamnb.text import charsets

_MOST_RUNS = 50_000  # of base64 between paddings. Some programs pad every line.

_COMMENT = re.compile(r"\([^()]*+\)")
_PARAMETER = re.compile(r"""(charset|format|delsp)\s*+=\s*+["']?([\w.:-]++)""", re.I)
_FIRST_LINE = re.compile(rb"\s*+\S++[ \t]*+(?=\n)")
# A list's footer has spaces or rules in its lines, or follows the end of the data.
_FOOTER = re.compile(
    rb"\n(?=\S++[ \t]++\S|[-_]{2})|(?<==|\n)\n(?=\s{0,20}+(?![\w+/=]{40}|[\w+/]{0,40}+=)\S)"
)
_SOFT_BREAK = re.compile(r"(?<!\n--) \r?\n(?:>++ ?| )?")
_CALENDAR_FOLD = re.compile(r"\r?\n[ \t]")
_CALENDAR_PROSE = re.compile(
    r'^(?:SUMMARY|DESCRIPTION|LOCATION|URL|COMMENT)(?:;(?:"[^"\n]*+"|[^":\n])*+)?:(.*)', re.I | re.M
)


def bare(value: str) -> str:
    """Return a field's value in lower case, without comments, quotes or outer spaces.

    >>> bare(' (really) "Base64" ')
    'base64'
    """
    return _COMMENT.sub("", value[:200]).strip().strip('"').lower()


def text(content: bytes, content_type: str, *, is_html: bool, most_bytes: int) -> str:
    """Decode up to `most_bytes` of a part by its charset, and rejoin words split by DelSp."""
    if len(content) > most_bytes:  # cut at a space, which is part of no other character
        earliest = max(most_bytes - 1000, 0)
        last_space = max(content.rfind(space, earliest, most_bytes) for space in b" \n")
        content = content[: last_space if last_space > 0 else most_bytes]
    given = _parameters(content_type[:2000])
    decoded = charsets.decoded(content, given.get("charset", ""), is_html=is_html)
    is_flowed = (given.get("format"), given.get("delsp")) == ("flowed", "yes")
    return _SOFT_BREAK.sub("", decoded) if is_flowed else decoded


def from_base64(content: bytes) -> bytes:
    """Decode base64 as clients do, skipping stray characters. A list's footer stays as it is."""
    first = _FIRST_LINE.match(content)
    footer = _FOOTER.search(content, first.end()) if first else None
    end = footer.start() if footer else len(content)
    digits = re.sub(rb"[^A-Za-z0-9+/=]++", b"", content[:end])
    decoded = []
    for found in islice(re.finditer(rb"[^=]++", digits), _MOST_RUNS):
        run = found[0]
        if len(run) % 4 == 1:  # a lone last digit is less than a byte
            run = run[:-1]
        decoded.append(binascii.a2b_base64(run + b"=="))
    return b"".join(decoded) + content[end:]


def of_calendar(calendar: str) -> str:
    """Return what a client shows of an invitation."""
    found = _CALENDAR_PROSE.findall(_CALENDAR_FOLD.sub("", calendar))
    return re.sub(r"\\[nN]|\\", " ", "\n".join(found)) if found else calendar


def signed_content(content: bytes) -> bytes | None:
    """Return the entity inside opaque-signed S/MIME. The signature is not checked."""
    from asn1crypto.cms import ContentInfo

    try:
        inner = ContentInfo.load(content)["content"]["encap_content_info"]["content"].native
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return None  # encrypted, or damaged
    return inner if isinstance(inner, bytes) else None


def _parameters(content_type: str) -> dict[str, str]:
    """Return a Content-Type's charset, format and delsp, in lower case."""
    if "*" not in content_type:
        found = _PARAMETER.findall(_COMMENT.sub("", content_type))
        return {name.lower(): value.lower() for name, value in reversed(found)}
    from email.message import Message  # slow to import, and RFC 2231's forms are rare

    holder = Message()
    holder["Content-Type"] = content_type
    try:
        given = {name: holder.get_param(name, "") for name in ("charset", "format", "delsp")}
    except (TypeError, ValueError):  # sections that are numbered wrongly
        return {}
    # In those forms a value is a tuple of its charset, its language and its text.
    return {name: (v if isinstance(v, str) else v[2]).lower() for name, v in given.items()}
