"""A mailbox in memory, with the owner's side of it."""

import itertools
import threading
import time
from contextlib import contextmanager
from typing import NamedTuple

from spamnb.mailbox import (
    Arrival,
    Fetched,
    Flag,
    Folder,
    FolderChanges,
    MailboxError,
    NoSuchFolder,
    Traits,
)


class Mail(NamedTuple):
    raw: bytes
    flags: Flag
    received: float
    arrival: Arrival
    generation: str = ""


class MemoryMailbox:
    name, traits = "memory", Traits()

    def __init__(self):
        self._numbers, self._woken = itertools.count(), threading.Event()
        self.mail, self._generations = {}, {}
        self.is_reachable, self._is_locked = True, False
        self.create(("INBOX",))

    def add(self, folder, mail):
        self.mail[folder][key := b"%08d" % next(self._numbers)] = mail
        self.wake()
        return key

    def replace_folder(self, name, mail):
        self.mail[name], self._generations[name] = mail, str(next(self._numbers))

    def describe(self):
        return "memory"

    def folders(self):
        if not self.is_reachable:
            raise MailboxError("out of reach")
        return [
            Folder(name, name, tuple(name.split("/")), None, self._generations[name])
            for name in self.mail
        ]

    def create(self, levels):
        self.replace_folder(name := "/".join(levels), {})
        return Folder(name, name, levels, None, self._generations[name])

    def cautions(self, folder):
        return []

    def changes(self, folder, cursor):
        return FolderChanges({key: m.flags for key, m in self._in(folder).items()}, [], True, b"")

    def fetch(self, folder, keys):
        for key in keys:
            if mail := self.mail.get(folder, {}).get(key):
                yield key, Fetched(mail.raw, mail.received, mail.arrival, mail.generation)

    def heads(self, folder, keys, fields):
        return ((key, mail.raw) for key, mail in self.fetch(folder, keys))

    def move(self, folder, keys, to):
        source, _ = self._in(folder), self._in(to)
        return {key: self.add(to, source.pop(key)) for key in keys if key in source}

    def finish_moves(self, folder, keys, to):
        return {}

    def set_flag(self, folder, keys, flag, *, is_set=True):
        mails = self._in(folder)
        for key in mails.keys() & keys:
            flags = mails[key].flags
            mails[key] = mails[key]._replace(flags=flags | flag if is_set else flags & ~flag)

    def deliver(self, folder, raw):
        self.add(folder, Mail(raw, Flag.RECENT, time.time(), Arrival.DELIVERED))

    def wait(self, seconds):
        is_woken = self._woken.wait(seconds)
        self._woken.clear()
        return None if is_woken else set()

    def wake(self):
        self._woken.set()

    @contextmanager
    def exclusive(self):
        if self._is_locked:
            raise MailboxError("another spamnb is already watching")
        self._is_locked = True
        try:
            yield
        finally:
            self._is_locked = False

    def close(self):
        pass

    def _in(self, folder):
        if not self.is_reachable:
            raise MailboxError("out of reach")
        if folder not in self.mail:
            raise NoSuchFolder(folder)
        return self.mail[folder]
