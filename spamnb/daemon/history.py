"""What was learned and moved, from the ledger and the daemons' journals, and how to undo it."""

import glob
import os
import time
from collections.abc import Iterator
from contextlib import closing

from spamnb.daemon import journal as journals
from spamnb.daemon import policy
from spamnb.daemon.journal import LEARNED, MOVED, UNDONE, Event, Journal
from spamnb.daemon.sorter import relocate
from spamnb.delivery import maildir
from spamnb.labels import INFERRED
from spamnb.model import lessons
from spamnb.model.handle import Model

FORGOT = "forgot"
RUN_GAP_SECONDS = 60


def _journals(model: Model) -> Iterator[Journal]:
    for path in glob.glob(os.path.join(glob.escape(journals.folder_for(model.location)), "*.db")):
        with closing(Journal(path)) as journal:
            yield journal


def events(model: Model) -> list[Event]:
    """Oldest first. The ledger supplies the lessons that no daemon logged one by one."""
    found = []
    for journal in _journals(model):
        with journal.transaction("DEFERRED"):
            found += journal.events()
    logged = {(event.identity, event.time) for event in found if event.action == LEARNED}
    for identity, label, _, reason, when, *_ in model.all_entries():
        if (identity, when) not in logged:
            found.append(
                Event(when, LEARNED if label else FORGOT, label or "", identity, reason, "")
            )
    return sorted(found, key=lambda event: event.time)


def standing(history: list[Event]) -> list[Event]:
    """Keep each message's latest move and latest lesson, unless they were taken back."""
    latest = {(e.identity, e.action in (MOVED, UNDONE)): e for e in history}
    return sorted(event for event in latest.values() if event.action in (MOVED, LEARNED))


def latest_step(history: list[Event]) -> list[Event]:
    """Return the last lesson, or the last run of moves with no long pause in it."""
    run = history[-1:]
    for event in reversed(history[:-1]) if run and run[0].action == MOVED else ():
        if event.action != MOVED or run[-1].time - event.time > RUN_GAP_SECONDS:
            break
        run.append(event)
    return run


def undo(model: Model, chosen: list[Event]) -> Iterator[tuple[Event, bool]]:
    """Forget lessons, and return moved mail to the inbox for good. Yields whether each worked."""
    moves = {event.identity: event for event in chosen if event.action == MOVED}
    for journal in _journals(model):
        for identity in list(moves):
            if _move_back(journal, moves[identity]):
                yield moves.pop(identity), True
    yield from ((event, False) for event in moves.values())
    taught = [event for event in chosen if event.action == LEARNED]
    returned = model.entries(
        [e.identity for e in chosen if e.action == MOVED and e.identity not in moves]
    )
    # A lesson that only followed from the move goes with it.
    inferred = [key for key, entry in returned.items() if entry.source == INFERRED]
    identities = [event.identity for event in taught] + inferred
    outcomes = model.teach([lessons.Lesson(key, None, reason="undo") for key in identities])
    for event, outcome in zip(taught, outcomes, strict=False):
        yield event, outcome == lessons.FORGOTTEN


def _move_back(journal: Journal, event: Event) -> bool:
    with journal.transaction():
        root, inbox, record = (
            journal.get("root"),
            journal.get("inbox"),
            journal.record(event.identity),
        )
        if root is None or inbox is None or not record.target:
            return False
        places, returned, is_stub = journal.surveyed(), False, False
        for copy in journal.copies(event.identity, places):
            if copy.place == record.target and (path := _present_path(root, copy)):
                journal.move_file(copy.folder, copy.path, copy.folder, path)
                try:
                    moved = relocate(journal, root, copy._replace(path=path), inbox)
                    maildir.sync(os.path.join(root, inbox, moved[:3]))
                    maildir.sync(os.path.join(root, copy.folder, path[:3]))
                    returned = True
                except FileNotFoundError:
                    continue
                except maildir.StubError:
                    is_stub = True
        if returned:
            now_in = frozenset(copy.place for copy in journal.copies(event.identity, places))
            journal.save(record._replace(places=now_in, state=policy.IDLE, pinned=True))
        if returned or is_stub or record.target not in record.places or record.gone:
            hindrance = "it is mbsync's placeholder" if is_stub else "it had left"
            reason = "moved back to the inbox" if returned else f"nothing to do: {hindrance}"
            journal.add_events([event._replace(time=time.time(), action=UNDONE, reason=reason)])
        return returned


def _present_path(root: str, copy: policy.Copy) -> str | None:
    """The journal's name is stale if a client opened the folder while the daemon was stopped."""
    folder = os.path.join(root, copy.folder)
    if os.path.exists(os.path.join(folder, copy.path)):
        return copy.path
    return next(
        iter(glob.glob(f"cur/{glob.escape(maildir.base_of(copy.path))}:*", root_dir=folder)), None
    )
