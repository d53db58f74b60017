"""`train` and `forget`."""

import json
import os
import re
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, starmap
from typing import IO, Any

import click

from spamnb.cli import inputs
from spamnb.cli.options import PATH, complain, model_options, settings
from spamnb.errors import InputError, SpamnbError, StoreError
from spamnb.journal.records import Record
from spamnb.model.learn import lessons
from spamnb.model.learn.bulk import Intake
from spamnb.model.model import Model
from spamnb.reading.document import Document
from spamnb.review import journals
from spamnb.senders.sent import SentMessage
from spamnb.service.upkeep import leave_refit_behind
from spamnb.sources import Item, LeftOut, bulk, parallel

_UNREADABLE = "unreadable"
_MOST_AUTHORS = 15
_MOST_REFITTED_AT_ONCE = 1000  # after a single lesson, for which a mail client may be waiting
_PLACE_IN_MAILBOX = re.compile(r"(?::\d+|/;UID=\d+|/(?:cur|new)/[^/]*)\Z")


@click.command(cls=inputs.Labelling)
@click.argument("words", nargs=-1, type=PATH, metavar="[--spam|--ham|--label NAME PATH...]...")
@inputs.reading_options
@model_options
def train(words: tuple[str, ...], **options: Any) -> None:
    """Learn labelled messages or texts.

    A PATH is a message, an mbox, a Maildir, an MH or plain folder, imaps://USER@HOST/FOLDER, or
    - for standard input, which is also read if no PATH is given. Teaching a message twice counts
    once, and teaching it under another label moves it. A label given in bulk is set aside if it
    looks wrong. One given to a single message never is, and corrects its verdict.

    Example: spamnb train --spam ~/Maildir/.Junk --ham ~/Maildir
    """
    reading = inputs.Reading(**options)
    config = settings()
    if not words and not reading.tables:
        raise click.UsageError("say what to learn, with --spam, --ham, --label, --table or --sent")
    found = inputs.labelled(words, is_mail=not reading.as_text, takes_sent=True)
    sent = [pair for pair in found if pair[0] == inputs.SENT]
    found = [pair for pair in found if pair[0] != inputs.SENT]
    rows = reading.rows()
    if sent and reading.as_text:
        raise click.UsageError("--sent reads mail, so it cannot go with --text")
    with Model(config.db, config.scoring) as model:
        model.summary()  # a damaged model should fail before the reading starts
        unreadable = _note_sent(model, reading.items(sent, only_live=True)) if sent else 0
        if sent and not (found or reading.tables):
            sys.exit(bool(unreadable))
        messages = reading.items(found, only_live=True)
        items = _with_progress(
            chain(messages, rows), [*(f.path for _, f in found), *reading.tables]
        )
        is_single = len(found) == 1 and not reading.tables and found[0][1].is_named
        try:
            with tempfile.TemporaryFile("w+", encoding="utf-8") as read:
                counts, is_refitted = _teach(model, items, "train", is_single=is_single, read=read)
                if is_single and sum(model.summary().messages) > _MOST_REFITTED_AT_ONCE:
                    if model.summary().refit_is_due():
                        leave_refit_behind(config.db)
                elif (model.refit_if_due() or is_refitted) and not is_single:
                    _name_the_doubted(model, read)
                _describe(model, read)
        except KeyboardInterrupt:
            raise SpamnbError("stopped; the model is sound, so run this again to finish") from None
    counts[_UNREADABLE] += unreadable
    _finish(counts, [lessons.NEW, lessons.KNOWN, lessons.RELABELLED])


@click.command()
@click.argument("paths", nargs=-1, type=PATH)
@click.option("--id", "ids", metavar="ID", multiple=True, help="A message's id, from `history`.")
@inputs.reading_options
@model_options
def forget(paths: tuple[str, ...], ids: tuple[str, ...], **options: Any) -> None:
    """Take messages back out of the model.

    No scan of the folders learns them again; only you can.
    """
    reading = inputs.Reading(**options)
    with Model(settings().db) as model:
        model.require()
        known = {entry.identity for entry in model.all_entries()} if ids else set()
        named = [lessons.identity_starting(prefix, known) for prefix in ids]
        rows = (row._replace(label=None) for row in reading.rows())
        found = inputs.unlabelled(paths) if paths or not (ids or reading.tables) else []
        counts = _teach(model, chain(reading.items(found), rows), "forget").outcomes
        counts.update(model.teach([lessons.Lesson(key, None, reason="forget") for key in named]))
        model.refit_if_due()
    if counts[lessons.UNKNOWN] and not (
        counts[lessons.FORGOTTEN] or reading.as_text or reading.tables
    ):
        complain("not in the model", "if it was taught with --text, forget it with --text")
    _finish(counts, [lessons.FORGOTTEN, lessons.UNKNOWN])


def _teach(
    model: Model,
    items: Iterable[Item],
    reason: str,
    *,
    is_single: bool = False,
    read: IO[str] | None = None,
) -> Intake:
    """Write a line about each message to `read`, as they may be too many to hold."""
    failures: Counter[str] = Counter()

    def lesson_of(item: Item, each: Document) -> lessons.Lesson:
        if read:
            shown = None if each.is_text else [each.subject, each.sender]
            read.write(json.dumps([each.identity, item.source, shown]) + "\n")
        return lessons.lesson_of(each, item.label, reason)

    work = bulk.documents if reason == "forget" else bulk.teachable
    given = starmap(lesson_of, _readable(parallel.mapped(work, items), failures))
    opening = list(islice(given, 2))
    if is_single and len(opening) == 1 and not failures:
        opening = [opening[0]._replace(firm=True)]
    intake = model.teach_in_bulk(chain(opening, given))
    intake.outcomes[_UNREADABLE] = failures[_UNREADABLE]
    return intake


def _describe(model: Model, read: IO[str]) -> None:
    read.seek(0)
    now = time.time()
    records = [
        Record(identity, since=now, subject=shown[0], sender=shown[1])
        for identity, _, shown in map(json.loads, deque(read, journals.MOST_DESCRIBED))
        if shown
    ]
    if records:
        with suppress(StoreError):  # the lessons stand, even if the history cannot name them
            journals.describe(model, records)


def _readable(
    results: Iterable[tuple[Item, Document | InputError]], failures: Counter[str]
) -> Iterator[tuple[Item, Document]]:
    """Report and count the others."""
    left_out: Counter[tuple[str, str]] = Counter()
    for item, document in results:
        if isinstance(document, LeftOut):
            left_out[_PLACE_IN_MAILBOX.sub("", item.source), str(document)] += 1
        elif isinstance(document, InputError):
            complain(item.source, document)
            failures[_UNREADABLE] += 1
        else:
            yield item, document
    for (mailbox, kind), count in left_out.items():
        complain(mailbox, f"left out {count} {kind}")
        failures[kind] += count


def _note_sent(model: Model, items: Iterable[Item]) -> int:
    """Return how many were unreadable."""
    read = added = unreadable = 0
    letters: list[SentMessage] = []
    for item, letter in parallel.mapped(bulk.sent_messages, items):
        if isinstance(letter, SentMessage):
            letters.append(letter)
            read += 1
        elif letter and not isinstance(letter, LeftOut):
            complain(item.source, letter)
            unreadable += 1
        if len(letters) >= model.batch_size:
            added = added + model.book.note_sent(_from_few(letters))
            letters = []
    added += model.book.note_sent(_from_few(letters))
    click.echo(f"{read} sent messages, {added} new correspondents, {unreadable} unreadable")
    return unreadable


def _from_few(letters: list[SentMessage]) -> list[SentMessage]:
    authors = {each.author.address for each in letters if each.author}
    if len(authors) > max(_MOST_AUTHORS, len(letters) / 4):
        raise InputError(
            f"this mail is from {len(authors)} addresses, so it does not look like your own; "
            "give --sent only the Sent folder"
        )
    return letters


def _name_the_doubted(model: Model, read: IO[str]) -> None:
    if not (doubted := {entry.identity: entry.label for entry in model.doubted()}):
        return
    read.seek(0)
    for identity, source, _ in map(json.loads, read):
        if identity in doubted:
            complain(source, f"set aside, as it does not look like {doubted[identity]}")


def _with_progress(items: Iterable[Item], paths: list[str]) -> Iterator[Item]:
    if not sys.stderr.isatty():
        yield from items
        return

    def size(item: Item) -> int:
        if isinstance(item.content, bytes | str):
            return len(item.content)
        return os.path.getsize(item.source) if os.path.isfile(item.source) else 0

    total = sum(size(Item(path, None)) for path in paths)
    with click.progressbar(
        length=total, label="Learning", file=sys.stderr, hidden=not total
    ) as bar:
        for item in items:
            yield item
            bar.update(size(item))
        bar.update(total)


def _finish(counts: Counter[str], outcomes: list[str]) -> None:
    shown = [*outcomes, _UNREADABLE] + [lessons.CORRECTED] * bool(counts[lessons.CORRECTED])
    click.echo(", ".join(f"{counts[outcome]} {outcome}" for outcome in shown))
    if counts[_UNREADABLE]:
        sys.exit(1)
