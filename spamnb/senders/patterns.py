"""The entries of the allow and block lists, from what a person types.

An entry is an address, a domain, or for blocking a *.SUFFIX or a to:ADDRESS. Whatever could mean
two things gives the narrower, or is refused.
"""

import re
from collections.abc import Container

from spamnb.errors import InputError
from spamnb.senders import ALLOW, RECIPIENT, SUFFIX
from spamnb.senders.origins import is_big_provider
from spamnb.text import addresses, suffixes

_WORD = re.compile(r"""(?:"[^"\n]*+"@)?[^\s,;"“”]++""")  # an address may begin with quoted words
_QUOTED_NAME = re.compile(r'"[^"\n]*+"(?=\s*+$)')
_SPLIT_ADDRESS = re.compile(r"(?<![^\s,;])[^\s,;@]++\s++@|@\s")
_DOMAIN_MARK = re.compile(r"(?:\*?@)?(?:\*?\.)?(?=[^@]*$)")
_SPACED_RECIPIENT = re.compile(r"\bto:\s++(?=[^\s<]++$)", re.I)
_SCHEME = re.compile(r"^(?:mailto|smtp):", re.I)
_PRIVATE_HOST = re.compile(r"localhost|.+\.(?:local|localdomain|lan|home|corp|internal|invalid)")


def parse(typed: str, kind: str) -> list[str]:
    """Return the entries for a list in some typed text. Raise InputError if it is unclear.

    >>> parse("Shop.com, Inc. <Ann+x@Example.org>; *@*.Spam.example, MAILTO:b@c.example", "block")
    ['ann@example.org', 'spam.example', 'b@c.example']
    >>> parse("*.top to: me+shop@example.org", "block")
    ['*.top', 'to:me+shop@example.org']
    """
    if "<" in typed:
        return parse_row(typed, kind)
    require_whole_addresses(typed)
    words = _words(typed)
    entries = [entry(word, kind) for word in words]
    hosts = {host for each in entries if "@" in each for host in addresses.domains_of(each)}
    for word, found in zip(words, entries, strict=True):
        if found in hosts and "@" not in word:
            raise InputError(f"{word} may be only a name; for the whole domain, write @{found}")
    return entries


def parse_row(line: str, kind: str) -> list[str]:
    """As `parse`, but beside an address any word without an @ is a name, even "Shop.com"."""
    if "<" not in line:
        require_whole_addresses(line)
    words = _words(line)
    if any(map(_is_meant_as_address, words)):
        words = [word for word in words if "@" in word]
    return [entry(word, kind) for word in words]


def require_whole_addresses(typed: str) -> None:
    """Refuse a space beside an address's @, which would leave its domain standing alone."""
    if _SPLIT_ADDRESS.search(typed):
        raise _refusal(typed.strip())


def entry(word: str, kind: str) -> str:
    """Return one word as an entry in its one spelling, or raise InputError."""
    typed = _SCHEME.sub("", word.strip().strip("'"))
    if typed.lower().startswith(RECIPIENT):
        found = RECIPIENT + _address(typed[len(RECIPIENT) :], keeps_tag=True)
    elif mark := _DOMAIN_MARK.match(typed):
        found = _domain(typed, mark.end())
    else:
        found = _address(typed)
    if kind == ALLOW and found.startswith((SUFFIX, RECIPIENT)):
        raise InputError(f"{found} would allow strangers; allow an address or a whole domain")
    return found


def warning_about(listed: str, kind: str, own: Container[str]) -> str:
    """Say why an entry may not do what is expected, or "". `own` are the owner's addresses."""
    if listed in own and kind == ALLOW:
        return "this is your own address, which spam forges, so it allows nothing"
    if listed in own:
        return "this is your own address, so your notes to yourself will be junked too"
    if listed.removeprefix(RECIPIENT) in own:
        return "you write from this address, so strangers' answers will be junked too"
    if is_big_provider(listed) or listed in ("*.com", "*.org", "*.net"):
        if kind == ALLOW:
            return "millions of people use this domain, and spammers have addresses there too"
        return "millions of people use this domain, and some of your friends may be among them"
    return ""


def _words(typed: str) -> list[str]:
    """Split text into words, less the name that stands directly before a bracketed address."""
    words: list[str] = []
    for piece in re.split(r"(?<=>)", _SPACED_RECIPIENT.sub(RECIPIENT, typed)):
        before, bracket, inside = piece.rpartition("<")
        if bracket and inside.endswith(">"):
            others = re.split("[,;]", _QUOTED_NAME.sub("", before))[:-1]
            words += [*_WORD.findall(" ".join(others)), inside.removesuffix(">")]
        else:
            words += _WORD.findall(piece)
    return words


def _is_meant_as_address(word: str) -> bool:
    return not _DOMAIN_MARK.match(word)


def _address(typed: str, *, keeps_tag: bool = False) -> str:
    plain = addresses.address(typed, keeps_tag)
    if not plain or re.search(r"[*?<>:]|@.*@", plain) or not _is_host(plain.rpartition("@")[2]):
        raise _refusal(typed)
    return plain


def _domain(typed: str, start: int) -> str:
    """Read a domain, or a suffix, that begins after some mark such as *@."""
    plain = addresses.domain(typed[start:])
    if plain and _is_host(plain):
        return plain
    if plain and typed[:start].endswith(".") and suffixes.has_known_suffix(f"any.{plain}"):
        return SUFFIX + plain
    if plain and "." in plain and suffixes.has_known_suffix(plain):
        raise InputError(
            f"{plain} is a public suffix, so it would cover strangers; "
            f"name a whole domain, such as example.{plain}, or block all of it as '*.{plain}'"
        )
    raise _refusal(typed)


def _is_host(domain: str) -> bool:
    is_public = suffixes.has_known_suffix(domain) and suffixes.registrable_domain(domain)
    return bool(is_public or _PRIVATE_HOST.fullmatch(domain))


def _refusal(typed: str) -> InputError:
    return InputError(
        f"{typed[:80]} is no address or domain; write it as ann@example.org or example.org"
    )
