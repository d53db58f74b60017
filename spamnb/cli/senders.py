"""The commands for the address book: `allow`, `block` and `senders`."""

import json
import os
import re
import sys
from collections import Counter
from datetime import date
from itertools import chain
from typing import NoReturn

import click

from spamnb.cli.options import PATH, complain, json_option, model_options, settings, together
from spamnb.errors import InputError, printable
from spamnb.model.model import Model
from spamnb.senders import ALLOW, BLOCK, LIST, OWN, TO, Note, lists
from spamnb.senders.patterns import parse, require_whole_addresses
from spamnb.sources import texts
from spamnb.text import addresses

_KINDS = {TO: "correspondent", OWN: "own"}
_FILE = re.compile(r".*/|[^@]*\.(?:vcf|vcard|txt|csv|conf|lst)$|user_prefs$|local\.cf$", re.I)
_MOST_NAMED = 10  # more changes than this are only counted
_NOT_LISTED = "not on that list"

_list_options = together(
    click.argument("names", nargs=-1, required=True, type=PATH, metavar="ADDRESS|DOMAIN|FILE..."),
    click.option("--remove", is_flag=True, help="Take them off the list."),
    click.option("--encoding", metavar="NAME", default="utf-8", help="Of a FILE [utf-8]."),
    model_options,
)


@click.command()
@_list_options
def allow(names: tuple[str, ...], remove: bool, encoding: str) -> None:
    """Never call mail from these senders spam.

    A DOMAIN covers its subdomains. A FILE, or - for standard input, is a plain list, a vCard or CSV
    file of contacts, or SpamAssassin's settings, whose whitelist_from lines are taken.
    """
    _change(ALLOW, names, encoding, remove=remove)


@click.command()
@_list_options
def block(names: tuple[str, ...], remove: bool, encoding: str) -> None:
    """Always call mail from these senders spam.

    A DOMAIN covers its subdomains, '*.top' a whole suffix, and to:ADDRESS all mail that is sent to
    an address of yours. A FILE, or - for standard input, is a plain list, a vCard file, or
    SpamAssassin's settings, whose blacklist_from and blacklist_to lines are taken.
    """
    _change(BLOCK, names, encoding, remove=remove)


def _change(kind: str, names: tuple[str, ...], encoding: str, *, remove: bool) -> None:
    """Put senders on a list or take them off it, and report. What is refused changes nothing."""
    require_whole_addresses(" ".join(name for name in names if not os.path.exists(name)))
    with Model(settings().db) as model:
        # What an earlier release took, or a message's own From gave, may be no entry to type now.
        listed = model.book.rows(LIST + name for name in names) if remove else {}
        found = [[n] if LIST + n in listed else _read(n, kind, encoding) for n in names]
        entries = list(dict.fromkeys(chain.from_iterable(found)))
        outcomes = _unlist(model, kind, entries) if remove else _list(model, kind, entries)
        for pattern, warning in {} if remove else model.book.warnings(kind, entries).items():
            complain(pattern, f"warning: {warning}")
    if len(entries) > _MOST_NAMED:
        counts = Counter(outcomes.values())
        click.echo(f"{kind}: {', '.join(f'{count} {what}' for what, count in counts.items())}")
    else:
        for pattern, outcome in outcomes.items():
            click.echo(printable(f"{kind} {pattern}: {outcome}"))
    sys.exit(_NOT_LISTED in outcomes.values())


def _list(model: Model, kind: str, patterns: list[str]) -> dict[str, str]:
    """Put patterns on a list, and say what became of each."""
    before = model.book.set_list(kind, patterns)
    outcomes = {}
    for pattern in patterns:
        if pattern not in before:
            outcomes[pattern] = "added"
        elif before[pattern] == kind:
            outcomes[pattern] = "already listed"
        else:
            outcomes[pattern] = "moved from the other list"
    return outcomes


def _unlist(model: Model, kind: str, patterns: list[str]) -> dict[str, str]:
    """Take patterns off a list, and say what became of each."""
    removed = set(model.book.unlist(kind, patterns))
    return {pattern: "removed" if pattern in removed else _NOT_LISTED for pattern in patterns}


def _read(name: str, kind: str, encoding: str) -> list[str]:
    """Return the entries that an argument gives: by itself, or as the name of a file."""
    looks_like_file = _FILE.match(name) and "://" not in name
    if not (name == "-" or os.path.exists(name) or looks_like_file):
        if not (typed := parse(name, kind)):
            raise InputError("an argument is empty; give an address, a domain or a file")
        return typed
    try:
        entries, skipped = lists.read(texts.read_text(name, encoding), kind)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    for number, problem in skipped:
        complain(f"{name}:{number}" if number else name, f"skipped: {problem}")
    if not entries:
        complain(name, f"holds nothing to {kind}")
    return entries


@click.command()
@click.argument("search", required=False)
@click.option(
    "--remove", "erased", metavar="ADDRESS", multiple=True, help="Erase it from the model."
)
@json_option
@model_options
def senders(search: str | None, erased: tuple[str, ...], as_json: bool) -> None:
    """List the allowed and blocked senders, or search the address book.

    With SEARCH, it also lists the correspondents and your own addresses that have it in their
    address or name; @ finds them all. The columns are kind, address, date and name.
    """
    with Model(settings().db) as model:
        if erased:
            _erase(model, erased)
        notes = model.book.people()
        if search is None:
            shown = {key: note for key, note in notes.items() if key.startswith(LIST)}
        else:
            shown = {key: note for key, note in notes.items() if _matches(search, key, note)}
        unprotected = model.book.unprotected(shown)
    if search is None:
        count = sum(key.startswith(TO) for key in notes)
        hint = "see those with: spamnb senders @"
        click.echo(f"{len(shown)} listed, and {count} correspondents; {hint}", err=True)
    for row in sorted(_row(key, note, key in unprotected) for key, note in shown.items()):
        fields = dict(zip(("kind", "address", "date", "name"), row, strict=True))
        print(json.dumps(fields) if as_json else "\t".join(map(printable, row)))


def _matches(search: str, key: str, note: Note) -> bool:
    """Say whether a note's address or name holds some spelling of the search. @ matches all."""
    spellings = {search.casefold(), addresses.address(search), addresses.domain(search)}
    _, _, address = key.partition(":")
    text = f"@ {address} {_name_in(key, note)}".casefold()
    return any(spelling in text for spelling in spellings if spelling is not None)


def _row(key: str, note: Note, is_junked: bool) -> tuple[str, str, str, str]:
    """Return a note's kind, address, date and name."""
    prefix, colon, address = key.partition(":")
    kind = "junked" if is_junked else _KINDS.get(prefix + colon, note.text)
    day = date.fromtimestamp(note.time).isoformat() if note.time else ""
    return kind, address, day, _name_in(key, note)


def _name_in(key: str, note: Note) -> str:
    """Return the person's name. A listed sender has none, as its text says which list it is on."""
    return "" if key.startswith(LIST) else note.text


def _erase(model: Model, typed: tuple[str, ...]) -> NoReturn:
    """Erase addresses from the book, and exit: with 1 if any was not there."""
    patterns = [pattern for each in typed for pattern in parse(each, BLOCK)]
    unknown = [pattern for pattern in patterns if not model.book.erase(pattern)]
    for pattern in patterns:
        outcome = "not in the book" if pattern in unknown else "erased"
        click.echo(printable(f"{pattern}: {outcome}"))
    sys.exit(bool(unknown))
