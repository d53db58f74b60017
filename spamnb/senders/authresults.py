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
# Gmail also repeats its ARC result in the comment on a DMARC failure.
_ARC = re.compile(r";\s*+arc\s*+=\s*+pass\b")
_ARC_IN_COMMENT = re.compile(r";\s*+dmarc=fail \((?:(?:s?p|dis)=\w++ )++arc=pass\)")
_ID = re.compile(r'\s*+"?([\w.-]{1,255}+)(?![\w.-]|\s*+=)')


class AuthResult(NamedTuple):
    """What one field says of DMARC, and the id of the server that claims to have written it."""

    server: str
    dmarc: str = ""  # such as pass, fail or none
    domain: str = ""  # that it judged
    passed_arc: bool = False  # the seals of those who forwarded it are sound


def parsed(field: str, *, is_topmost: bool) -> AuthResult:
    """Read one field. If it has several DMARC results, a failure counts before the others.

    >>> parsed("MX.example/7; arc=no (; dmarc=pass); dmarc=fail header.from=A.org", is_topmost=True)
    AuthResult(server='mx.example', dmarc='fail', domain='a.org', passed_arc=False)
    >>> parsed("spf=pass (ok) smtp.mailfrom=a.org; a.org; dmarc=pass", is_topmost=True)
    AuthResult(server='mx.microsoft.com', dmarc='pass', domain='', passed_arc=False)
    """
    field = field.lower()
    bare = _without_comments(field)
    named = _ID.match(field) or _ID.match(bare)
    if named:
        server = named[1]
    elif is_topmost:
        server = MICROSOFT
    else:
        server = ""
    clauses = _DMARC.findall(";" + bare)
    passed_arc = bool(_ARC.search(";" + bare) or _ARC_IN_COMMENT.search(field))
    if not clauses:
        return AuthResult(server, passed_arc=passed_arc)
    failures = [(result, rest) for result, rest in clauses if result == "fail"]
    result, rest = (failures or clauses)[0]
    judged = _DOMAIN.search(rest)
    return AuthResult(server, result, judged[1].rstrip(".") if judged else "", passed_arc)


def believed(results: Sequence[AuthResult], trusted: str | None) -> AuthResult | None:
    """Return what the trusted server says of DMARC."""
    return next((result for result in _written_by(trusted, results) if result.dmarc), None)


def passed_arc(results: Sequence[AuthResult], trusted: str | None) -> bool:
    """Say whether the trusted server found ARC sound, in or above its word on DMARC."""
    for result in _written_by(trusted, results):
        if result.passed_arc or result.dmarc:
            return result.passed_arc
    return False


def _written_by(trusted: str | None, results: Sequence[AuthResult]) -> list[AuthResult]:
    """Return the topmost run of a server's fields. Any further down came with the message.

    The hosts below `trusted` count too, as some providers name each of their machines.
    """
    if not trusted:
        return []
    trusted = MICROSOFT if _MICROSOFTS.fullmatch(trusted) else trusted
    run = []
    for result in results:
        if f".{result.server}".endswith(f".{trusted}"):
            run.append(result)
        elif run:
            break
    return run


def dmarc_server(results: Sequence[AuthResult]) -> str:
    """Return the id under which the last server to receive a message judged DMARC, or "".

    iCloud has an id for each check. Below the run of one domain's ids, anyone may have written.
    """
    for result in results:
        if _family(result.server) != _family(results[0].server):
            break
        if result.dmarc:
            return result.server
    return ""


def usual(counts: Mapping[str, int]) -> list[str]:
    """Pick the ids that judge DMARC for much of a mailbox. "" counts the mail that has none.

    >>> usual({"": 2, "mx1.a.example": 3, "mx2.a.example": 3, "list.example": 1})
    ['a.example']
    """
    least = max(_USUAL_SHARE * sum(counts.values()), _FEWEST_USUAL)
    families: dict[str, list[str]] = {}
    for server in filter(None, counts):
        families.setdefault(_family(server), []).append(server)
    picked = []
    for domain, servers in families.items():
        if sum(counts[server] for server in servers) >= least:
            picked.append(servers[0] if len(servers) == 1 else domain)
    return picked


def unbelieved(servers: Sequence[str], trusted: Sequence[str | None]) -> list[str]:
    """Return the servers that none of the trusted ids covers."""

    def is_covered(server: str) -> bool:
        return any(believed([AuthResult(server, "none")], each) for each in trusted)

    return [server for server in servers if not is_covered(server)]


def advice(servers: Sequence[str], *, is_set: bool) -> str:
    """Say what to set, of the `servers` that are not believed, and what is missed without it."""
    cure = " or ".join(f'authserv_id = "{server}"' for server in servers)
    if is_set:
        return cure and f"set {cure} to catch forged senders, if that is your mail server"
    missed = "forgeries are not checked, so mail that forges a known address can pass as theirs"
    if servers:
        return f"{missed}; set {cure}, if that is your mail server"
    return f"{missed}; too little of your mail has shown DMARC results to suggest an authserv_id"


def _family(server: str) -> str:
    return suffixes.registrable_domain(server) or server


def _without_comments(field: str) -> str:
    """Drop a field's comments, and blank out the separators in its quoted strings.

    Both echo the sender's text. One that is left open must hide no failure, so then the field
    stays as it is.
    """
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
