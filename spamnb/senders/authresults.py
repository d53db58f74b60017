"""Authentication-Results fields (RFC 8601). Anyone can write one, so none is believed here."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spamnb.text import suffixes

MICROSOFT = "mx.microsoft.com"  # its servers mostly write no id, and are topmost instead
_MICROSOFTS = re.compile(r"microsoft|(?:.*\.)?(?:microsoft|outlook|office365)\.com")
_USUAL_SHARE = 0.3
_FEWEST_USUAL = 3
_PIECES = re.compile(r'\\.|[()"]|[^()"\\]+', re.S)
_DMARC = re.compile(r";\s*+dmarc\s*+(?:/\s*+\d++\s*+)?=\s*+(\w++)([^;]*+)")
_DOMAIN = re.compile(r"\sheader\.from\s*+=\s*+(?:[^\s@]*+@)?([\w.-]+)")
_ID = re.compile(r'\s*+"?([\w.-]{1,255}+)(?![\w.-]|\s*+=)')


class AuthResult(NamedTuple):
    server: str
    dmarc: str = ""  # such as pass, fail or none
    domain: str = ""  # that it judged


def parsed(field: str, *, is_topmost: bool) -> AuthResult:
    """
    >>> parsed("MX.example/7; arc=no (; dmarc=pass); dmarc=fail header.from=A.org", is_topmost=True)
    AuthResult(server='mx.example', dmarc='fail', domain='a.org')
    >>> parsed("spf=pass (ok) smtp.mailfrom=a.org; a.org; dmarc=pass", is_topmost=True)
    AuthResult(server='mx.microsoft.com', dmarc='pass', domain='')
    """
    field = field.lower()
    bare = _without_comments(field)
    named = _ID.match(field) or _ID.match(bare)
    server = named[1] if named else MICROSOFT if is_topmost else ""
    clauses = _DMARC.findall(";" + bare)
    if not clauses:
        return AuthResult(server)
    result, rest = min(clauses, key=lambda clause: clause[0] != "fail")
    judged = _DOMAIN.search(rest)
    return AuthResult(server, result, judged[1].rstrip(".") if judged else "")


def believed(results: Sequence[AuthResult], trusted: str | None) -> AuthResult | None:
    """Return what the topmost run of the trusted server's fields says of DMARC.

    The hosts below `trusted` count too, as some providers name each of their machines.
    """
    if not trusted:
        return None
    trusted = MICROSOFT if _MICROSOFTS.fullmatch(trusted) else trusted
    is_in_run = False
    for result in results:
        if f".{result.server}".endswith(f".{trusted}"):
            is_in_run = True
            if result.dmarc:
                return result
        elif is_in_run:
            break
    return None


def usual(counts: Mapping[str, int]) -> list[str]:
    """Pick the ids that stand topmost in much of a mailbox. "" counts the mail that has none.

    >>> usual({"": 2, "mx1.a.example": 3, "mx2.a.example": 3, "list.example": 1})
    ['a.example']
    """
    least = max(_USUAL_SHARE * sum(counts.values()), _FEWEST_USUAL)
    families: dict[str, list[str]] = {}
    for server in filter(None, counts):
        families.setdefault(suffixes.registrable_domain(server) or server, []).append(server)
    return [
        own[0] if len(own) == 1 else site
        for site, own in families.items()
        if sum(counts[server] for server in own) >= least
    ]


def unbelieved(servers: Sequence[str], trusted: Sequence[str | None]) -> list[str]:
    return [
        s for s in servers if not any(believed([AuthResult(s, "none")], each) for each in trusted)
    ]


def advice(server: str) -> str:
    return f'set authserv_id = "{server}" to catch forged senders, if that is your mail server'


def _without_comments(field: str) -> str:
    """Comments and quoted strings echo the sender's text. One left open must hide no failure."""
    kept = []
    depth = 0
    is_quoted = False
    for piece in _PIECES.findall(field):
        if piece == '"' and not depth:
            is_quoted = not is_quoted
        elif piece == "(" and not is_quoted:
            depth += 1
        elif piece == ")" and depth:
            depth -= 1
            kept.append(" ")
        elif not depth:
            kept.append(piece.replace(";", " ").replace("=", " ") if is_quoted else piece)
    return field if depth or is_quoted else "".join(kept)
