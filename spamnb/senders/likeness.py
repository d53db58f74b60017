"""Whether a domain or a name looks like a known sender's, and the keys to find them by. No I/O.

A known sender is filed under a few keys. A stranger is looked up under a few more, and whoever is
found there is then compared with them. So the cost does not grow with the number of senders.
"""

import re
import unicodedata
from contextlib import suppress
from enum import IntEnum
from itertools import pairwise

from spamnb.senders.facts import folded_name, name_words
from spamnb.text import suffixes
from spamnb.text.memo import memo

# Shorter labels than these are alike by chance: as a word, as a word's start or end, or by a typo.
_SHORTEST_WORD = 3
_SHORTEST_AFFIX = 5
_SHORTEST_MISTYPED = 6
_MOST_LABELS = 6
_LOOK_ALIKES = str.maketrans("013457i", "oleastl", "-_")
_LOOK_ALIKE_PAIRS = (("rn", "m"), ("vv", "w"))
# From such an address, forges and networks write under the names of their members, and servers
# under a name that all of them have.
_NOTIFIER = re.compile(
    r"notif|no.?reply|invit|calendar|messages|comments|forum|gitlab|jira|mailer-daemon|postmaster"
)


class Likeness(IntEnum):
    NONE = 0
    LOOSE = 1  # honest senders are often as alike
    CLOSE = 2


def filed_under(name: str, address: str, origin: str) -> list[str]:
    """List the keys of a known sender. People at a provider have no domain of their own.

    >>> filed_under("My Bank", "alerts@my-bank.example", "my-bank.example")
    ['name bank my', 'mybank', '6 myb*', '6 *nk']
    """
    label = "" if "@" in origin else _skeleton(_label(origin))
    is_in_domain = any(len(w) >= _SHORTEST_WORD and _skeleton(w) in label for w in name_words(name))
    is_personal = folded_name(name) and not is_notifier(address)
    keys = [name_key(name)] if is_in_domain or is_personal else []
    if len(label) >= _SHORTEST_WORD:
        keys += [label, *_typo_keys(label, len(label))]
    return keys


def name_key(name: str) -> str:
    """Return the key of a name, whatever its order, case or look-alike letters, or ""."""
    return " ".join(["name", *name_words(name)]) if name_words(name) else ""


@memo(1 << 15)
def labels_in(name: str) -> list[str]:
    """List the skeletons of the domain names that a display name may spell.

    >>> labels_in("North Bank Alerts")
    ['north', 'alerts', 'northbank', 'bankalerts']
    """
    words = re.findall(r"\w++", name.lower())[:_MOST_LABELS]
    spelt = [*words, *map("".join, pairwise(words))]
    return [_skeleton(each) for each in spelt if len(each) >= _SHORTEST_AFFIX]


@memo(1 << 13)
def domain_keys(host: str) -> list[str]:
    """List the keys under which the domains that a host may imitate are filed."""
    label = _skeleton(_label(host))
    keys = [*_words(host), *_affixes(label)]
    for size in range(len(label) - 1, len(label) + 2):
        keys += _typo_keys(label, size)
    return keys


def compare(name: str, host: str, domain: str) -> Likeness:
    """Say how much mail from `name <anyone@host>` looks like a registered domain's.

    >>> hosts = "mybank-id.example", "rnyb4nk.example", "mybnak.example", "mybank.example.a.top"
    >>> {compare("", host, "mybank.example").name for host in hosts}
    {'CLOSE'}
    >>> hosts = "mybank.test", "getmybank.example", "mybank.else.example", "myboat.example"
    >>> [compare("", host, "mybank.example").name for host in hosts]
    ['LOOSE', 'LOOSE', 'LOOSE', 'NONE']
    """
    label = _skeleton(_label(host))
    known = _skeleton(_label(domain))
    if len(known) < _SHORTEST_WORD or suffixes.registrable_domain(host) == domain:
        return Likeness.NONE
    if is_other_suffix(host, domain):
        return Likeness.LOOSE
    if known in _words(_label(host)) or f".{domain}." in f".{host}" or _is_typo(host, domain):
        return Likeness.LOOSE if name else Likeness.CLOSE  # the known name is compared apart
    is_within = known in _affixes(label) or known in labels_in(name)
    is_subdomain = len(known) >= _SHORTEST_AFFIX and known in _words(host)
    return Likeness.LOOSE if is_within or is_subdomain else Likeness.NONE


def is_other_suffix(host: str, domain: str) -> bool:
    """Say whether two domains differ only as those of one company in two countries do."""
    return _label(host) == _label(domain)


def is_notifier(address: str) -> bool:
    return bool(_NOTIFIER.search(address.partition("@")[0]))


def _is_typo(host: str, domain: str) -> bool:
    """Say whether a host is one typo from a domain. A short one may differ only by a swap.

    >>> [_is_typo(host, "acm.org") for host in ("cam.org", "cam.ac.uk", "arm.org")]
    [True, False, False]
    """
    label, known = _skeleton(_label(host)), _skeleton(_label(domain))
    if _shortened(label).isdisjoint(_shortened(known)):
        return False
    is_swap = sorted(label) == sorted(known) and host.endswith("." + domain.partition(".")[2])
    return len(known) >= _SHORTEST_MISTYPED or is_swap


def _label(host: str) -> str:
    """Return the part of a host that its owner chose, as a mail client shows it."""
    label = (suffixes.registrable_domain(host) or "").partition(".")[0]
    if label.startswith("xn--"):
        with suppress(UnicodeError):
            return label.removeprefix("xn--").encode().decode("punycode")
    return label


@memo(1 << 15)
def _skeleton(word: str) -> str:
    """Return one spelling for all the words that look like this one."""
    if not word.isascii():
        from spamnb.text.unicode import as_latin  # slow to import

        word = as_latin(unicodedata.normalize("NFKD", word))
    for pair, letter in _LOOK_ALIKE_PAIRS:
        word = word.replace(pair, letter)
    return word.translate(_LOOK_ALIKES)


def _words(host: str) -> list[str]:
    """List the skeletons of a host's labels, and of the words between their hyphens."""
    labels = [*host.rsplit(".", _MOST_LABELS)[:-1], _label(host) or host]
    pieces = {piece for label in labels for piece in (label, *label.split("-"))}
    return [_skeleton(piece) for piece in pieces if len(piece) >= _SHORTEST_WORD]


def _affixes(label: str) -> list[str]:
    sizes = range(_SHORTEST_AFFIX, len(label))
    return [label[:size] for size in sizes] + [label[-size:] for size in sizes]


def _typo_keys(label: str, size: int) -> list[str]:
    """List keys that a label shares with any of `size` letters that is one typo away.

    One typo leaves a half whole, if the middle letter is in neither. A short label is only
    mistyped by a swap, which keeps its letters.
    """
    if size >= _SHORTEST_MISTYPED:
        return [f"{size} {label[: size // 2]}*", f"{size} *{label[-((size - 1) // 2) :]}"]
    return [f"{size} {''.join(sorted(label))}"] if _SHORTEST_WORD <= size == len(label) else []


def _shortened(label: str) -> set[str]:
    """Return a label, and each way to drop one letter. Labels one typo apart share one."""
    return {label[:at] + label[at + 1 :] for at in range(len(label) + 1)}
