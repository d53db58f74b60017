"""Export and import all of a site's users as one stream of JSON Lines.

There is a header; for each user, a line with the name, that model's export, and a line with the
cause if it failed; and a count.
"""

import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import IO

from spamnb.errors import InputError, SpamnbError
from spamnb.model.admin import exchange
from spamnb.model.admin.users import Users, respelt
from spamnb.model.model import Model

_HEADER = {"spamnb_users": 1}
_OWN_LINE = re.compile(r'\s*\{\s*"(spamnb_users|users?|failure)"\s*:')
_BUSY_SECONDS = 10  # for which one model's writer may hold up all the users after it

OnFailure = Callable[[str, SpamnbError], None]  # told of each user who is passed over


def export(users: Users, on_failure: OnFailure) -> Iterator[str]:
    """Yield the lines. Each model is as of one moment, and a failure stops no other."""
    names = users.names()
    yield json.dumps(_HEADER)
    for name in names:
        yield json.dumps({"user": name})
        try:
            with Model(users.db_of(name), timeout=_BUSY_SECONDS) as model:
                yield from exchange.export(model)
        except SpamnbError as error:
            on_failure(name, error)
            yield json.dumps({"failure": str(error)})
    yield json.dumps({"users": len(names)})


def import_lines(users: Users, lines: Iterable[str], where: str, on_failure: OnFailure) -> int:
    """Restore or merge each model under the name that it had, and return how many were.

    Nothing changes unless the stream is whole.
    """
    done = 0
    with tempfile.TemporaryFile("w+", encoding="utf-8") as copy:
        names, failures = _copy_if_whole(lines, copy, where)
        copy.seek(0)
        for number, own in groupby(copy, lambda line: int(line.partition(" ")[0])):
            name = names[number]
            problem = None
            try:
                with Model(users.db_of(respelt(name)), timeout=_BUSY_SECONDS) as model:
                    export = (line.partition(" ")[2] for line in own)
                    exchange.import_lines(model, export, f"their part of {where}")
                done += 1
            except SpamnbError as error:
                problem = error
            if name in failures and (not problem or isinstance(problem, InputError)):
                outcome = "is not restored" if problem else "is restored only in part"
                problem = InputError(
                    f"this user {outcome}, but no other is affected. "
                    f"When the backup was made, {failures[name]}"
                )
            if problem:
                on_failure(name, problem)
    return done


def _copy_if_whole(
    lines: Iterable[str], copy: IO[str], where: str
) -> tuple[list[str], dict[str, str]]:
    """Copy the users' lines, each after its user's number. Return the names, and why any failed."""
    foreign = InputError(
        f"{where} is not what `spamnb users export` writes; for one model, use: spamnb import"
    )
    filled = (line.strip() for line in lines if line.strip())
    if _own_fields(next(filled, "")) != _HEADER:
        raise foreign
    names: list[str] = []
    failures = {}
    fields = None
    for line in filled:
        fields = _own_fields(line)
        if fields == _HEADER:
            raise InputError(f"{where} holds more than one backup; import them one at a time")
        if isinstance(name := fields.get("user"), str):
            names.append(name)
            copy.write(f"{len(names) - 1} \n")  # so that an empty export is noticed
        elif names and "failure" in fields:
            failures[names[-1]] = str(fields["failure"])
        elif not fields:
            if not names:
                raise foreign
            copy.write(f"{len(names) - 1} {line}\n")
    if fields != {"users": len(names)}:
        raise InputError(f"{where} is cut short, so nothing was imported; export the users again")
    return names, failures


def _own_fields(line: str) -> dict[str, object]:
    """Read one of the lines that frame the exports. Any other gives nothing."""
    try:
        return dict(json.loads(line)) if _OWN_LINE.match(line) else {}
    except (ValueError, RecursionError):
        return {}
