"""The signs in how a message is built: how its name, signatures, links and images fit its sender.

Companies build their mail with care, on domains of their own, and most spammers do not. But any
of this can be imitated, so it only ever lowers the odds of spam.
"""

import re
from collections.abc import Sequence

from spamnb.senders.signs import Sign, Signs
from spamnb.text import suffixes
from spamnb.text.fields import Fields
from spamnb.text.headers import signers
from spamnb.text.tokenizer import Outline

_MANY_LINKS = 16
_MANY_IMAGES = 8
_LARGE_HTML_CHARS = 20_000
_NAME_WORD = re.compile("[a-z0-9]{3,}")
_HOST = re.compile(r"\n\s*+https?://([^/\\?#:\s]++)")


def signs_of(name: str, address: str, fields: Fields, outline: Outline) -> Signs:
    """List the signs of a message from `name <address>`.

    >>> outline = Outline(links=["https://www.bank.example/login"], html_chars=99)
    >>> [str(sign) for sign in signs_of("My Bank", "codes@id.bank.example", {}, outline)]
    ['name-in-domain', 'subdomain', 'own-links']
    """
    host = address.rpartition("@")[2]
    domain = suffixes.registrable_domain(host) if host else None
    if not domain:
        return ()
    label = domain.partition(".")[0].replace("-", "")
    name_words = _NAME_WORD.findall(name.lower())
    is_name_in_domain = any(word in label for word in name_words)
    links = _hosts(outline.links)
    images = _hosts(outline.images)

    def are_own(hosts: Sequence[str]) -> set[bool]:
        return {f".{each}".endswith(f".{domain}") for each in set(hosts)}

    found = {
        Sign.NAME_IN_DOMAIN: is_name_in_domain and bool(outline.html_chars),
        Sign.SUBDOMAIN: host != domain,
        Sign.TWO_SIGNERS: are_own(signers(fields)) == {True, False},
        Sign.OWN_LINKS: True in are_own(links) and (is_name_in_domain or not name),
        Sign.MIXED_IMAGES: are_own(images) == {True, False},
        Sign.MANY_LINKS: len(links) >= _MANY_LINKS,
        Sign.MANY_IMAGES: len(images) >= _MANY_IMAGES,
        Sign.LARGE_HTML: outline.html_chars > _LARGE_HTML_CHARS,
    }
    return tuple(sign for sign, is_found in found.items() if is_found)


def _hosts(targets: Sequence[str]) -> list[str]:
    """Return the host of each web address."""
    return _HOST.findall("\n".join(["", *[each[:300] for each in targets]]).lower())
