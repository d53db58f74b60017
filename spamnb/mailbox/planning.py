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
        return printable(self.folders[folder].name if folder in self.folders else folder)

    def without(self, suspects: Collection[str]) -> "Plan":
        return self._replace(
            places={**self.places, **dict.fromkeys(suspects, Place(Role.SUSPECT))},
            watched={key: place for key, place in self.watched.items() if key not in suspects},
        )


def plan(folders: Sequence[Folder], config: Config, suspects: Collection[str] = ()) -> Plan:
    """`suspects` are the folders whose mail was found to be mostly spam."""
    named = _named(config)
    stated = {f.id: place for f in folders if (place := _stated_place(f, named))}
    places = {f.id: stated.get(f.id) or _guessed_place(f, config, suspects) for f in folders}
    if INBOX not in places.values():
        raise ConfigError(
            "it has no inbox; name the folder that holds cur/ and new/, or one that holds INBOX, "
            "or set inbox under [folders] in the config"
        )
    # The first name given for a target is where its mail goes.
    wanted = {place: name for name, place in reversed(named) if place.is_target}
    destinations = {}
    missing = {}
    if JUNK not in wanted:
        junk = [folder for folder in folders if places[folder.id] == JUNK]
        if junk:  # Gmail's own Spam comes first, since a folder beside it is only a label
            destinations[JUNK] = min(junk, key=lambda f: (not f.use, "[" not in f.name)).id
        else:
            wanted[JUNK] = "Junk"
    for place, name in wanted.items():
        same = [f for f in folders if roles.folded(f.levels) == roles.folded([name])]
        if not same:
            missing[place] = _levels_of(name)
        elif places[same[0].id] == place:
            destinations[place] = same[0].id
        else:
            raise ConfigError(f"{name} has two roles; name another under [folders] or [labels]")
    if len({roles.folded(levels) for levels in missing.values()}) < len(missing):
        raise ConfigError("one folder has two roles; name another under [folders] or [labels]")
    watched = [(key, place) for key, place in places.items() if place.role not in roles.UNWATCHED]
    return Plan(
        {folder.id: folder for folder in folders},
        places,
        dict(sorted(watched, key=lambda pair: pair[1] != JUNK)),
        {place.label or UNSURE: place for place in (*destinations, *missing)},
        destinations,
        missing,
        stated,
    )


def unmatched(folders: Collection[Folder], config: Config) -> list[str]:
    """List the names in the config that fit no folder, and that are not made if missing."""
    levels = [roles.folded(folder.levels) for folder in folders]
    return [
        name
        for role, names in config.folders.items()
        for name in names
        if not Place(Role(role)).is_target
        and not any(each[: len(roles.folded([name]))] == roles.folded([name]) for each in levels)
    ]


def label_of(name: str, config: Config) -> str | None:
    """Return what a person teaches by moving mail to the folder of that name, if anything."""
    folder = Folder(name, name, tuple(name.split("/")))
    place = _stated_place(folder, _named(config)) or _guessed_place(folder, config, ())
    return None if place.role in (*roles.UNWATCHED, Role.UNSURE) else place.label or HAM


def describe(place: Place) -> str:
    if place.role == Role.SUSPECT:
        return "left out, as it may hold spam; to learn it, list it as junk or keep under [folders]"
    return f"label {place.label}" if place.label not in (None, SPAM) else place.role


def _named(config: Config) -> list[tuple[str, Place]]:
    named = [(n, Place(Role(role))) for role, names in config.folders.items() for n in names]
    return named + [(name, Place(Role.LABEL, label)) for label, name in config.labels.items()]


def _stated_place(folder: Folder, named: list[tuple[str, Place]]) -> Place | None:
    """The most exact name wins. Sorting does not reach Junk or Trash below a sorted folder."""
    levels = roles.folded(folder.levels)
    covering = []
    for name, place in named:
        own = roles.folded([name])
        if levels == own:
            return place
        if place.role in _COVERS_SUBFOLDERS and levels[: len(own)] == own:
            is_ordinary = roles.guess(folder.levels, folder.use) in (Role.KEEP, Role.ARCHIVE)
            if is_ordinary or place.role == Role.IGNORE:
                covering.append((len(own), place))
    return max(covering)[1] if covering else None


def _guessed_place(folder: Folder, config: Config, suspects: Collection[str]) -> Place:
    role = roles.guess(folder.levels, folder.use)
    if role == Role.INBOX and config.folders.get(Role.INBOX):
        role = Role.KEEP
    is_suspect = role in (Role.KEEP, Role.ARCHIVE) and folder.id in suspects
    return Place(Role.SUSPECT if is_suspect else role)


def _levels_of(name: str) -> tuple[str, ...]:
    if levels := tuple(decode_name(p.lstrip(".")) for p in name.split("/") if p.strip(".")):
        return levels
    raise ConfigError(f"{name!r} cannot name a folder; use a name such as Junk")
