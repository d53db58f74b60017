"""Find the mail that needs a look, in batches: what has changed, and what has been waiting."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from spamnb.daemon import changes, policy
from spamnb.daemon.account import Account
from spamnb.daemon.context import Context
from spamnb.journal.cache import MessageCache
from spamnb.journal.differences import Differences, differences
from spamnb.journal.downloads import Allowance
from spamnb.journal.journal import Journal
from spamnb.journal.records import READ, SKIPPED, Copy, Location, State
from spamnb.mailbox import Flag, Key
from spamnb.mailbox.roles import Role
from spamnb.slicing import sliced

BATCH_SIZE = 500
_MANY_NEW = 100  # old mail that turns up in such numbers was renamed or imported, and may not end


class MailBatch(NamedTuple):
    """Some messages to look at, and what has changed about their copies."""

    context: Context
    cache: MessageCache
    identities: Sequence[str] = ()  # to look at, though none of their copies has changed
    new: Sequence[Copy] = ()
    reflagged: Sequence[Copy] = ()
    gone: Sequence[Copy] = ()
    leaving: Collection[Location] = ()  # copies that have gone, but are for a later batch

    def copies(self, journal: Journal, identities: Sequence[str]) -> dict[str, list[Copy]]:
        """Return each message's copies in the watched folders, as they are now."""
        copies = journal.copies(identities, self.context.plan.watched)
        if not self.leaving:
            return copies
        return {
            identity: [copy for copy in own if copy.location not in self.leaving]
            for identity, own in copies.items()
        }


def changed_mail(
    account: Account, context: Context, folders: Sequence[str], departed: Sequence[str] = ()
) -> Iterator[MailBatch]:
    """Yield what has changed in some folders, and then the mail of folders that have `departed`.

    Every copy that has left is known before any arrival is judged, so a move is seen whole.
    """
    journal = account.journal
    if folders:
        with journal.reading():
            known = journal.folders()
        found = {}
        advanced = []
        for key in folders:
            listing = account.changes_in(known[key])
            found[key] = differences(journal, key, listing)
            if listing.cursor != known[key].cursor:
                advanced.append(known[key]._replace(cursor=listing.cursor))
        yield from _batches(account, context, found)
        if advanced:
            with journal.transaction():
                for folder in advanced:
                    journal.save_folder(folder)
        account.half_read.difference_update(folders)
    for key in departed:
        with journal.reading():
            orphans = journal.identities_in(key)
        yield from _revisits(account, context, orphans)


def waiting_mail(
    account: Account, context: Context, states: Collection[State]
) -> Iterator[MailBatch]:
    """Yield the messages in these states that are due another look."""
    for state, latest in policy.deadlines(context).items():
        if state in states:
            with account.journal.reading():
                due = account.journal.in_state(state, latest)
            yield from _revisits(account, context, due)


def identify(cache: MessageCache, context: Context, folder: str, flags: Mapping[Key, Flag]) -> None:
    """Add new copies to a cache. What was deleted unread teaches nothing, so it is never read."""
    if context.plan.places[folder].role == Role.TRASH:
        unread = {key for key in flags if not flags[key] & READ}
        cache.new_copies += [Copy(folder, key, SKIPPED, flags[key]) for key in unread]
        flags = {key: each for key, each in flags.items() if key not in unread}
    cache.identify(folder, flags)


def parsing_ahead(batches: Iterable[MailBatch]) -> Iterator[MailBatch]:
    """Pass batches on, and have each next one parsed while the caller sorts the present one."""
    held = None
    with ThreadPoolExecutor(1) as executor:  # a single batch starts no thread
        for batch in batches:
            if held:
                batch.cache.parse_meanwhile(executor)
                yield held
            held = batch
        if held:
            yield held


def _revisits(account: Account, context: Context, identities: list[str]) -> Iterator[MailBatch]:
    for some in sliced(identities, BATCH_SIZE):
        yield MailBatch(context, account.new_cache(), identities=some)


def _batches(
    account: Account, context: Context, found: Mapping[str, Differences]
) -> Iterator[MailBatch]:
    """Cut the changes into batches. They span folders, so a message's new copies come together."""
    new = [(folder, key) for folder, each in found.items() for key in each.new]
    gone = [copy for each in found.values() for copy in each.gone]
    reflagged = [copy for each in found.values() for copy in each.reflagged]
    rewritten = {copy.location: copy for each in found.values() for copy in each.rewritten}
    leaving = {copy.location for copy in gone}
    allowance = None
    if context.folders_were_replaced:
        allowance = Allowance(context.started)
    elif len(new) >= _MANY_NEW:
        allowance = account.allowance(context.started)

    def identified(context: Context, locations: list[Location]) -> MailBatch:
        cache = account.new_cache(allowance)
        for folder, own in groupby(locations, key=itemgetter(0)):
            identify(cache, context, folder, {key: found[folder].new[key] for _, key in own})
        account.heartbeat()
        replaced = [rewritten[location] for location in locations if location in rewritten]
        # A file that was opened for writing may hold just what it did.
        same = {(copy.location, copy.identity) for copy in replaced}
        return MailBatch(
            context,
            cache,
            new=[copy for copy in cache.new_copies if (copy.location, copy.identity) not in same],
            reflagged=[copy for copy in cache.new_copies if (copy.location, copy.identity) in same],
            gone=replaced,
            leaving=leaving,
        )

    entering = [(folder, key) for folder, key in new if context.plan.watched[folder].is_target]
    if len(entering) >= policy.BULK_DRAG:  # they must be counted before any of them is judged
        arrivals = (identified(context, some) for some in sliced(entering, policy.BULK_DRAG))
        is_bulk_drag = _is_bulk_drag(account.journal, arrivals)
        context = context._replace(is_bulk_drag=is_bulk_drag)

    for copies in sliced(reflagged, BATCH_SIZE):
        yield MailBatch(context, account.new_cache(), reflagged=copies, leaving=leaving)
    yield from parsing_ahead(identified(context, some) for some in sliced(new, BATCH_SIZE))
    for copies in sliced(gone, BATCH_SIZE):
        yield MailBatch(context, account.new_cache(), gone=copies, leaving=leaving)


def _is_bulk_drag(journal: Journal, arrivals: Iterable[MailBatch]) -> bool:
    """Say whether a crowd was dragged into the targets. What a rule filed there does not count."""
    dragged = set()
    for batch in arrivals:
        identities = [copy.identity for copy in batch.new if copy.identity]
        with journal.reading():
            records = journal.records(identities)
            copies = batch.copies(journal, identities)
        for copy in batch.new:
            if not copy.identity:
                continue
            placed = copy._replace(place=batch.context.plan.watched[copy.folder], is_new=True)
            own = [*copies[copy.identity], placed]
            happened = changes.what_happened(records[copy.identity], own, batch.context)
            if any(isinstance(change, changes.DraggedIn) for change in happened):
                dragged.add(copy.identity)
        if len(dragged) >= policy.BULK_DRAG:
            return True
    return False
