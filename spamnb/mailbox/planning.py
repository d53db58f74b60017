"""From a mailbox's folders and the config, to places and targets. No I/O."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from spamnb.config import Config
from spamnb.errors import ConfigError, printable
from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.mailbox import Folder, roles
from spamnb.mailbox.places import INBOX, JUNK, Place
from spamnb.mailbox.roles import Role
from spamnb.mailbox.utf7 import decode_name

_COVERS_SUBFOLDERS = (Role.IGNORE, Role.SORT)


class Plan(NamedTuple):
    """What each of a mailbox's folders is for, and where each verdict's mail goes."""

    folders: Mapping[str, Folder]  # by id
    places: Mapping[str, Place]  # of every folder
    watched: Mapping[str, Place]  # of those that are read, Junk first
    targets: Mapping[str, Place]  # for each verdict that moves mail
    destinations: Mapping[Place, str]  # the folder that stands for each target, if it exists
    missing: Mapping[Place, tuple[str, ...]]  # the levels of each that does not
    stated: Collection[str]  # the folders whose role the config gives

    @property
    def sent(self) -> list[str]:
        return [key for key, place in self.places.items() if place.role == Role.SENT]

    def name_of(self, folder: str) -> str:
        """Return a folder's name as it may be shown, or its id if it is not known."""
        return printable(self.folders[folder].name if folder in self.folders else folder)

    def without(self, suspects: Collection[str]) -> "Plan":
        """Return the plan with these folders left out, as they may hold spam."""
        return self._replace(
            places={**self.places, **dict.fromkeys(suspects, Place(Role.SUSPECT))},
            watched={key: place for key, place in self.watched.items() if key not in suspects},
        )


def plan(folders: Sequence[Folder], config: Config, suspects: Collection[str] = ()) -> Plan:
    """Give each folder its place, by the config or else by its name. May raise ConfigError.

    `suspects` are the folders whose mail was found to be mostly spam.
    """
    named = _named(config)
    stated = {}
    places = {}
    for folder in folders:
        if place := _stated_place(folder, named):
            stated[folder.id] = place
        places[folder.id] = stated.get(folder.id) or _guessed_place(folder, config, suspects)
    if INBOX not in places.values():
        raise ConfigError(
            "it has no inbox; name the folder that holds cur/ and new/, or one that holds INBOX, "
            "or set inbox under [folders] in the config"
        )
    destinations, missing = _find_targets(folders, places, named)
    unwatched = roles.UNWATCHED if config.infer else (*roles.UNWATCHED, Role.TRASH)
    watched = {key: place for key, place in places.items() if place.role not in unwatched}
    junk = {key: place for key, place in watched.items() if place == JUNK}
    return Plan(
        folders={folder.id: folder for folder in folders},
        places=places,
        watched=junk | watched,
        targets={place.label or UNSURE: place for place in (*destinations, *missing)},
        destinations=destinations,
        missing=missing,
        stated=stated,
    )


def _find_targets(
    folders: Sequence[Folder], places: Mapping[str, Place], named: list[tuple[str, Place]]
) -> tuple[dict[Place, str], dict[Place, tuple[str, ...]]]:
    """Return the folder of each target that exists, and the levels of each that does not."""
    # The first name given for a target is where its mail goes.
    wanted = {place: name for name, place in reversed(named) if place.is_target}
    destinations = {}
    missing = {}
    if JUNK not in wanted:
        junk = [folder for folder in folders if places[folder.id] == JUNK]
        if junk:
            destinations[JUNK] = _main_junk(junk).id
        else:
            wanted[JUNK] = "Junk"
    for place, name in wanted.items():
        same = [each for each in folders if roles.folded([name]) in roles.spellings(each)]
        if not same:
            missing[place] = _levels_of(name)
        elif places[same[0].id] == place:
            destinations[place] = same[0].id
        else:
            raise ConfigError(f"{name} has two roles; name another under [folders] or [labels]")
    if len({roles.folded(levels) for levels in missing.values()}) < len(missing):
        raise ConfigError("one folder has two roles; name another under [folders] or [labels]")
    return destinations, missing


def _main_junk(junk: list[Folder]) -> Folder:
    """Choose among Junk folders: by the special-use attribute, and then one under [Gmail].

    Gmail's own Spam comes first, since a folder beside it is only a label.
    """
    candidates = [folder for folder in junk if folder.use] or junk
    return next((folder for folder in candidates if "[" in folder.name), candidates[0])


def unmatched(folders: Collection[Folder], config: Config) -> list[str]:
    """List the names in the config that fit no folder, and that are not made if missing."""
    existing = [levels for folder in folders for levels in roles.spellings(folder)]
    found = []
    for role, names in config.folders.items():
        if Place(Role(role)).is_target:
            continue
        for name in names:
            own = roles.folded([name])
            if not any(levels[: len(own)] == own for levels in existing):
                found.append(name)
    return found


def label_of(name: str, config: Config) -> str | None:
    """Return what a person teaches by moving mail to the folder of that name, if anything."""
    folder = Folder(name, name, tuple(name.split("/")))
    place = _stated_place(folder, _named(config)) or _guessed_place(folder, config, ())
    if place.role in (*roles.UNWATCHED, Role.TRASH, Role.UNSURE):
        return None
    return place.label or HAM


def describe(place: Place) -> str:
    """Say what a folder is for, in the words of the log."""
    if place.role == Role.SUSPECT:
        return "left out, as it may hold spam; to learn it, list it as junk or keep under [folders]"
    return f"label {place.label}" if place.label not in (None, SPAM) else place.role


def _named(config: Config) -> list[tuple[str, Place]]:
    """List the names of folders in the config, each with its place."""
    named = []
    for role, names in config.folders.items():
        named += [(name, Place(Role(role))) for name in names]
    return named + [(name, Place(Role.LABEL, label)) for label, name in config.labels.items()]


def _stated_place(folder: Folder, named: list[tuple[str, Place]]) -> Place | None:
    """Return the place that the config gives a folder or one above it, if any.

    The most exact name wins. Sorting does not reach Junk or Trash below a sorted folder.
    """
    spellings = roles.spellings(folder)
    covering = []
    for name, place in named:
        own = roles.folded([name])
        if own in spellings:
            return place
        if place.role in _COVERS_SUBFOLDERS and own in (each[: len(own)] for each in spellings):
            is_ordinary = roles.guess(folder.levels, folder.use) in (Role.KEEP, Role.ARCHIVE)
            if is_ordinary or place.role == Role.IGNORE:
                covering.append((len(own), place))
    if not covering:
        return None
    _, deepest = max(covering)  # a name that is under both roles is sorted
    return deepest


def _guessed_place(folder: Folder, config: Config, suspects: Collection[str]) -> Place:
    """Guess a folder's place from its name and use. If the config names an inbox, no other is."""
    role = roles.guess(folder.levels, folder.use)
    if role == Role.INBOX and config.folders.get(Role.INBOX):
        role = Role.KEEP
    is_suspect = role in (Role.KEEP, Role.ARCHIVE) and folder.id in suspects
    return Place(Role.SUSPECT if is_suspect else role)


def _levels_of(name: str) -> tuple[str, ...]:
    """Split a name from the config into the levels of a folder to create."""
    parts = [part.lstrip(".") for part in name.split("/")]
    levels = tuple(decode_name(part) for part in parts if part)
    if not levels:
        raise ConfigError(f"{name!r} cannot name a folder; use a name such as Junk")
    return levels
