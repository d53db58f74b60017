"""The commands that teach by hand: `train` and `forget`."""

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
from spamnb.cli.refitting import refit_without_delay
from spamnb.errors import InputError, SpamnbError, StoreError
from spamnb.journal.records import Record
from spamnb.model.learn import lessons
from spamnb.model.learn.bulk import Intake
from spamnb.model.model import Model
from spamnb.reading.document import Document
from spamnb.review import journals
from spamnb.senders.sent import SentMessage
from spamnb.sources import Item, LeftOut, bulk, parallel

_UNREADABLE = "unreadable"
_MOST_AUTHORS = 15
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
    sent = [(label, file) for label, file in found if label == inputs.SENT]
    taught = [(label, file) for label, file in found if label != inputs.SENT]
    rows = reading.rows()
    if sent and reading.as_text:
        raise click.UsageError("--sent reads mail, so it cannot go with --text")
    with Model(config.db, config.scoring) as model:
        model.summary()  # a damaged model should fail before the reading starts
        unreadable = _note_sent(model, reading.items(sent, only_live=True)) if sent else 0
        if sent and not (taught or reading.tables):
            sys.exit(bool(unreadable))
        files = [file for _, file in taught]
        paths = [*(file.path for file in files), *reading.tables]
        items = _with_progress(chain(reading.items(taught, only_live=True), rows), paths)
        is_single = len(files) == 1 and files[0].is_named and not reading.tables
        try:
            counts = _train(model, config.db, items, is_single=is_single)
        except KeyboardInterrupt:
            raise SpamnbError("stopped; the model is sound, so run this again to finish") from None
        except MemoryError:
            raise SpamnbError(
                "out of memory, which grows with labels times tokens; "
                "check that the labels are not ids, or use fewer"
            ) from None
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
        reads_stdin = not (paths or ids or reading.tables)
        found = inputs.unlabelled(paths) if paths or reads_stdin else []
        counts = _teach(model, chain(reading.items(found), rows), "forget").outcomes
        counts.update(model.teach([lessons.Lesson(key, None, reason="forget") for key in named]))
        model.refit_if_due()
        refit_without_delay(model, settings().db)  # for a large model that is only tilted
    was_read_as_mail = not (reading.as_text or reading.tables)
    if was_read_as_mail and counts[lessons.UNKNOWN] and not counts[lessons.FORGOTTEN]:
        complain("not in the model", "if it was taught with --text, forget it with --text")
    _finish(counts, [lessons.FORGOTTEN, lessons.UNKNOWN])


def _train(model: Model, db: str, items: Iterable[Item], *, is_single: bool) -> Counter[str]:
    """Teach the items, refit if that is due, and describe them for the history."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as listing:
        intake = _teach(model, items, "train", is_single=is_single, listing=listing)
        if not is_single and (model.refit_if_due() or intake.is_refitted):
            _name_the_doubted(model, listing)
        refit_without_delay(model, db)
        _describe(model, listing)
    return intake.outcomes


def _teach(
    model: Model,
    items: Iterable[Item],
    reason: str,
    *,
    is_single: bool = False,
    listing: IO[str] | None = None,
) -> Intake:
    """Read the items, and teach each its label. With `is_single`, a lone message is firm.

    `listing` gets a line of JSON for each: its identity, its source, and for mail its subject and
    sender. That is a file, as they may be too many to hold.
    """
    failures: Counter[str] = Counter()

    def lesson_of(item: Item, document: Document) -> lessons.Lesson:
        if listing:
            heading = None if document.is_text else [document.subject, document.sender]
            listing.write(json.dumps([document.identity, item.source, heading]) + "\n")
        return lessons.lesson_of(document, item.label, reason)

    work = bulk.documents if reason == "forget" else bulk.teachable
    given = starmap(lesson_of, _readable(parallel.mapped(work, items), failures))
    opening = list(islice(given, 2))  # a single file may yet hold several messages
    if is_single and len(opening) == 1 and not failures:
        opening = [opening[0]._replace(firm=True)]
    intake = model.teach_in_bulk(chain(opening, given))
    intake.outcomes[_UNREADABLE] = failures[_UNREADABLE]
    return intake


def _describe(model: Model, listing: IO[str]) -> None:
    """Give the history the subjects and senders of the last messages in a listing."""
    listing.seek(0)
    now = time.time()
    records = []
    for line in deque(listing, maxlen=journals.MOST_DESCRIBED):
        identity, _, heading = json.loads(line)
        if heading:
            subject, sender = heading
            records.append(Record(identity, since=now, subject=subject, sender=sender))
    if records:
        with suppress(StoreError):  # the lessons stand, even if the history cannot name them
            journals.describe(model, records)


def _readable(
    results: Iterable[tuple[Item, Document | InputError]], failures: Counter[str]
) -> Iterator[tuple[Item, Document]]:
    """Yield the items that were read. Report the others, and count them in `failures`."""
    left_out: Counter[tuple[str, str]] = Counter()
    for item, document in results:
        if isinstance(document, LeftOut):
            mailbox = _PLACE_IN_MAILBOX.sub("", item.source)
            left_out[mailbox, str(document)] += 1
        elif isinstance(document, InputError):
            complain(item.source, document)
            failures[_UNREADABLE] += 1
        else:
            yield item, document
    for (mailbox, kind), count in left_out.items():
        complain(mailbox, f"left out {count} {kind}")
        failures[kind] += count


def _note_sent(model: Model, items: Iterable[Item]) -> int:
    """Put the recipients of sent mail in the address book. Return how many were unreadable."""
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
            _require_few_authors(letters)
            added += model.book.note_sent(letters)
            letters = []
    _require_few_authors(letters)
    added += model.book.note_sent(letters)
    click.echo(f"{read} sent messages, {added} new correspondents, {unreadable} unreadable")
    return unreadable


def _require_few_authors(letters: list[SentMessage]) -> None:
    """Refuse mail that is from too many addresses to be one person's."""
    authors = {each.author.address for each in letters if each.author}
    if len(authors) > max(_MOST_AUTHORS, len(letters) / 4):
        raise InputError(
            f"this mail is from {len(authors)} addresses, so it does not look like your own; "
            "give --sent only the Sent folder"
        )


def _name_the_doubted(model: Model, listing: IO[str]) -> None:
    """Report the messages in a listing whose labels the model has set aside."""
    doubted = {entry.identity: entry.label for entry in model.doubted()}
    if not doubted:
        return
    listing.seek(0)
    for identity, source, _ in map(json.loads, listing):
        if identity in doubted:
            complain(source, f"set aside, as it does not look like {doubted[identity]}")


def _with_progress(items: Iterable[Item], paths: list[str]) -> Iterator[Item]:
    """Pass the items on. On a terminal, show what share of the files' bytes has been read."""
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
    """Print the counts of these outcomes, and exit with 1 if anything was unreadable."""
    shown = [*outcomes, _UNREADABLE]
    if counts[lessons.CORRECTED]:
        shown.append(lessons.CORRECTED)
    click.echo(", ".join(f"{counts[outcome]} {outcome}" for outcome in shown))
    if counts[_UNREADABLE]:
        sys.exit(1)
