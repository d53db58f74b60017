"""Compare what a mailbox reports of a folder with what the journal holds."""

from typing import NamedTuple

from spamnb.journal.journal import Journal
from spamnb.journal.records import Copy
from spamnb.mailbox import Flag, FolderChanges, Key


class Differences(NamedTuple):
    new: dict[Key, Flag]  # oldest first
    reflagged: list[Copy]  # with their new flags
    gone: list[Copy]
    rewritten: list[Copy]  # gone, but their keys are among the new


def differences(journal: Journal, folder: str, changes: FolderChanges) -> Differences:
    new = dict(changes.present)
    gone = set(changes.gone)
    found = Differences(new, [], [], [])
    with journal.reading():
        if changes.is_whole:
            # Most copies are as they were, so sift them out by the cheapest test.
            values = {flags: flags.value for flags in set(new.values())}
            for key, value in journal.listing(folder):
                if key not in new:
                    gone.add(key)
                elif values[new[key]] == value and key not in gone:
                    del new[key]
        for key in [*gone, *(key for key in new if key not in gone)]:
            known = journal.copy(folder, key)
            if not known:
                continue
            if key in gone and key in new:
                found.rewritten.append(known)
            elif key in gone:
                found.gone.append(known)
            else:
                flags = new.pop(key)
                if flags != known.flags:
                    found.reflagged.append(known._replace(flags=flags))
    return found
