"""The real daemon's logic over a mailbox in memory, on a clock that the test controls."""

import shutil
import time
from contextlib import ExitStack, suppress
from unittest import mock

from memory import Mail, MemoryMailbox

from spamnb import config
from spamnb.daemon import clock
from spamnb.daemon.account import Account
from spamnb.daemon.sync import FIRST, TIMED, Syncer
from spamnb.journal.events import MOVED
from spamnb.journal.journal import Journal
from spamnb.mailbox import Arrival, Flag
from spamnb.model.model import Model
from spamnb.reading.message import identity_of
from spamnb.review.history import HistoryRow, in_effect
from spamnb.review.moving import move_back


class Killed(BaseException):
    pass


class _Watched:
    """Passes calls on, but refuses them inside a journal transaction, and can die around one."""

    def __init__(self, real, world):
        self._real, self._world = real, world

    def __getattr__(self, name):
        found = getattr(self._real, name)

        def call(*arguments, **options):
            assert not self._world.journal.is_in_transaction, name
            self._world.burn_fuse()
            result = found(*arguments, **options)
            self._world.burn_fuse()
            return result

        return call if callable(found) else found


class World:
    def __init__(self, trained, folder, traits=None, **settings):
        self.wall, self.steady, self.fuse = time.time() + 1000, 0.0, None
        self._stack = ExitStack()
        self._stack.enter_context(mock.patch("time.time", lambda: self.wall))
        self._stack.enter_context(mock.patch("time.monotonic", lambda: self.steady))
        self._stack.enter_context(mock.patch.object(clock, "_steady_time", lambda: self.steady))
        self.model = self._stack.enter_context(Model(str(shutil.copy(trained, folder))))
        self.journal, self.box = Journal(":memory:"), MemoryMailbox()
        self.box.traits = traits or self.box.traits
        self.config = config.merged({"db": "", **settings}, {})
        for name in ("Junk", "Trash", "Archive", "Work"):
            self.box.create((name,))
        self._syncer = None
        self.start()

    def close(self):
        self._stack.close()
        self.journal.close()

    # The daemon

    def start(self):
        box, model = _Watched(self.box, self), _Watched(self.model, self)
        account = Account(self.config, box, self.journal, model, lambda model, wait: None)
        self._syncer = syncer = Syncer(account)
        self._run(lambda: syncer.sync(FIRST))

    def configure(self, **settings):
        self.config = self.config._replace(**settings)
        if self.is_running:
            self.start()

    def stop(self):
        self._syncer = None

    @property
    def is_running(self):
        return self._syncer is not None

    def step(self):
        if syncer := self._syncer:
            self._run(lambda: (syncer.react(None), syncer.sync(TIMED)))

    def tick(self):
        """Run only the timed round, with no look at the folders."""
        self._syncer.sync(TIMED)

    def pass_time(self, seconds):
        self.step()
        self.wall, self.steady = self.wall + seconds, self.steady + seconds
        self.step()

    def burn_fuse(self):
        if self.fuse is not None:
            self.fuse -= 1
            if self.fuse < 0:
                raise Killed

    def undo_move(self, raw):
        with self.journal.reading():
            history = list(map(HistoryRow, self.journal.events()))
        moves = [e for e, _ in in_effect(history, self.model) if e.action == MOVED]
        chosen = {e.identity: e for e in moves if e.identity == identity_of(raw)}
        return move_back(self.box, self.journal, chosen)

    def _run(self, work):
        try:
            work()
        except Killed:
            self._syncer, self.fuse = None, None

    # The owner, and the other programs

    def put(self, raw, folder="INBOX", flags=Flag.RECENT, arrival=Arrival.DELIVERED, received=None):
        self.wall, self.steady = self.wall + 0.001, self.steady + 0.001
        return self.box.add(folder, Mail(raw, flags, received or self.wall, arrival))

    def find(self, raw, folder=None):
        return [
            (name, key, mail)
            for name, mails in self.box.mail.items()
            for key, mail in mails.items()
            if mail.raw == raw and folder in (None, name)
        ]

    def copy(self, raw, to, source=None, arrival=Arrival.UNKNOWN, keeps_date=True):
        _, _, mail = self.find(raw, source)[0]
        self.put(raw, to, mail.flags & ~Flag.RECENT, arrival, keeps_date and mail.received)

    def delete(self, raw, folder=None):
        name, key, _ = self.find(raw, folder)[0]
        del self.box.mail[name][key]

    def drag(self, raw, to, source=None, **how):
        source = self.find(raw, source)[0][0]
        self.copy(raw, to, source, **how)
        self.delete(raw, source)

    def flag(self, raw, flag, folder=None):
        name, key, mail = self.find(raw, folder)[0]
        self.box.mail[name][key] = mail._replace(flags=mail.flags & ~Flag.RECENT | flag)

    def backup(self):
        return {name: dict(mails) for name, mails in self.box.mail.items()}

    def restore(self, backup, in_place=False):
        """In place, as rsync does it, the folders and the files that are unchanged stay."""
        self.wall += 0.001
        for name, mails in backup.items():
            kept = self.box.mail[name] if in_place else {}
            remade = {key: mail._replace(generation=str(self.wall)) for key, mail in mails.items()}
            remade |= {key: mail for key, mail in kept.items() if mails.get(key) == mail}
            if in_place:
                self.box.mail[name] = remade
            else:
                self.box.replace_folder(name, remade)

    # What came of it

    def where(self, raw):
        return sorted(name for name, _, _ in self.find(raw))

    def lesson(self, raw):
        with suppress(KeyError):
            entry = self.model.entries([identity_of(raw)])[identity_of(raw)]
            return entry.label and f"{'firm' if entry.firm else 'weak'} {entry.label}"
        return None
