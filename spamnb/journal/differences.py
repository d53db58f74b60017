"""Compare what a mailbox reports of a folder with what the journal holds."""

from typing import NamedTuple

from spamnb.journal.journal import Journal
from spamnb.journal.rows import Sighting
from spamnb.mailbox import Flag, FolderChanges, Key


class Differences(NamedTuple):
    new: dict[Key, Flag]  # oldest first
    reflagged: list[Sighting]  # with their new flags
    gone: list[Sighting]
    rewritten: list[Sighting]  # gone, but their keys are among the new


def differences(journal: Journal, folder: str, changes: FolderChanges) -> Differences:
    new = dict(changes.present)
    gone = set(changes.gone)
    if changes.is_whole:
        # Most copies are as they were, so sift them out by the cheapest test.
        values = {flags: flags.value for flags in set(new.values())}
        for key, value in journal.listing(folder):
            if key not in new:
                gone.add(key)
            elif values[new[key]] == value and key not in gone:
                del new[key]
    found = Differences(new, [], [], [])
    for key in [*gone, *(key for key in new if key not in gone)]:
        if not (seen := journal.sighting(folder, key)):
            continue
        if key in gone:
            (found.rewritten if key in new else found.gone).append(seen)
        elif (flags := new.pop(key)) != seen.flags:
            found.reflagged.append(seen._replace(flags=flags))
    return found
