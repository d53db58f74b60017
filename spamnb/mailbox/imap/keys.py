"""A key is a folder's UIDVALIDITY and a UID, so one from before a renumbering names nothing."""

from collections.abc import Iterable

from spamnb.mailbox import Key

UIDS_A_COMMAND = 500  # keeps a command under the 8,192 bytes that servers must take


def key_of(validity: int, uid: int) -> Key:
    return b"%d:%d" % (validity, uid)


def uid_of(key: Key) -> int:
    return int(key.partition(b":")[2])


def current(keys: Iterable[Key], validity: int) -> dict[int, Key]:
    """Map UIDs to their keys, leaving out keys of another UIDVALIDITY.

    >>> current([key_of(7, 1), key_of(8, 2)], 8)
    {2: b'8:2'}
    """
    return {uid_of(key): key for key in keys if key.startswith(b"%d:" % validity)}
