"""Signs: what can be seen of a message and its sender without reading its words. No I/O.

Each adds a weight to the log odds of spam. None needs a list of words or brands, or a look-up.
"""

from collections.abc import Collection, Iterable
from enum import StrEnum
from functools import cache

from spamnb import tuning


class Sign(StrEnum):
    """The values are public, and the ledger stores each by its position. So add only at the end."""

    # From the address book
    REPLY = "reply"
    BORROWED_NAME = "borrowed-name"
    DMARC_FAIL = "dmarc-fail"
    FORGED = "forged-address"
    # From the sender's past
    FAMILIAR = "familiar-sender"
    ONLY_SPAM = "only-spam-before"
    # From how the message is built
    NAME_IN_DOMAIN = "name-in-domain"
    SUBDOMAIN = "subdomain"
    TWO_SIGNERS = "two-signers"
    OWN_LINKS = "own-links"
    MIXED_IMAGES = "mixed-images"
    MANY_LINKS = "many-links"
    MANY_IMAGES = "many-images"
    LARGE_HTML = "large-html"
    # From likeness to a sender that the owner knows
    IMITATION = "imitation"


Signs = tuple[Sign, ...]

OF_THE_PAST = (Sign.FAMILIAR, Sign.ONLY_SPAM)  # which change, so the ledger does not store them
_OF_SIZE = (Sign.MANY_LINKS, Sign.MANY_IMAGES, Sign.LARGE_HTML)
# Those that a verdict's header and JSON name, and that the textbook models also count.
FLAGS = (Sign.REPLY, Sign.BORROWED_NAME, Sign.DMARC_FAIL, Sign.FORGED)

_IN_WORDS = {
    Sign.REPLY: "it answers a message of yours",
    Sign.BORROWED_NAME: "it borrows the name of a sender that you know, from a strange address",
    Sign.DMARC_FAIL: "it failed DMARC",
    Sign.FORGED: "it bears an address that you know, but failed DMARC, so it may be forged",
    Sign.FAMILIAR: "you have kept or read {messages} from this sender, and junked none",
    Sign.ONLY_SPAM: "this sender has sent {messages} of spam, and nothing that you kept",
    Sign.NAME_IN_DOMAIN: "it is laid out in HTML, and the sender's name matches their domain",
    Sign.SUBDOMAIN: "it comes from a subdomain, as much of companies' mail does",
    Sign.TWO_SIGNERS: "it bears signatures of the sender's domain and of a second",
    Sign.OWN_LINKS: "it links to the sender's own domain, and bears no other name",
    Sign.MIXED_IMAGES: "its images come from the sender's domain and from others",
    Sign.MANY_LINKS: "it has many links, as shops' and services' mail does",
    Sign.MANY_IMAGES: "it has many images, as shops' and services' mail does",
    Sign.LARGE_HTML: "its layout is elaborate, which spam's seldom is",
    Sign.IMITATION: "it may be an imitation of {imitated}",
}


def in_words(sign: Sign, messages: int = 0, imitated: str = "a sender that you know") -> str:
    """Say what a sign means. `messages` counts the sender's past.

    >>> in_words(Sign.FAMILIAR, 14)
    'you have kept or read 14 messages from this sender, and junked none'
    """
    counted = f"{messages} message{'' if messages == 1 else 's'}"
    return _IN_WORDS[sign].format(messages=counted, imitated=imitated)


def looks_like_a_notice(signs: Collection[str]) -> bool:
    """Say whether these signs are enough to mark a receipt, an alert or a shop's letter.

    Size alone is not: one of them must tie the message to its sender.
    """
    is_tied = any(sign not in _OF_SIZE for sign in signs)
    return Sign.OWN_LINKS in signs or (is_tied and build_weight(signs) <= tuning.NOTICE_WEIGHT)


def build_weight(signs: Collection[str]) -> float:
    """Sum the shipped weights of the signs in how a message is built."""
    return sum(tuning.BUILD_WEIGHTS.get(sign, 0) for sign in signs)


def pack(signs: Iterable[Sign]) -> int:
    """Return a number with a bit for each sign."""
    return sum(map(_bit, set(signs)))


@cache
def unpack(bits: int) -> Signs:
    return tuple(sign for sign in Sign if bits & _bit(sign))


@cache
def _bit(sign: Sign) -> int:
    return 1 << list(Sign).index(sign)
