"""The arguments that name messages and texts, with or without labels."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import click

from spamnb import imapurl
from spamnb.cli.options import PATH, F, complain, settings, text_options, together
from spamnb.config import label_named
from spamnb.errors import InputError
from spamnb.labels import HAM, MOST_LABELS, SPAM
from spamnb.sources import Item, LeftOut, files, folders, texts
from spamnb.sources.files import STDIN, File
from spamnb.text import fields
from spamnb.text.transport import canonical

_LABELS_WITHIN = 8192  # bytes. Gmail puts them first.
_LABEL_HELP = [
    ("--spam PATH...", "Paths that hold spam."),
    ("--ham PATH...", "Paths that hold good mail."),
    ("--label NAME PATH...", "Paths that hold any other label."),
]
_SENT_HELP = ("--sent PATH...", "Paths that hold mail you sent, for the address book.")
_SUGGESTED_OPTIONS = ["--spam", "--ham", "--label", "--table", "--text", "--sent"]
SENT = "SENT"  # for mail that only the address book reads. No label has capitals.


class Labelling(click.Command):
    """A command that leaves --spam, --ham and --label among its arguments, for `labelled`.

    Each path takes the label named before it, an order that click's own options would lose.
    """

    ignore_unknown_options = True

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = list(_LABEL_HELP)
        if self.name == "train":
            rows.append(_SENT_HELP)
        with formatter.section("Labels"):
            formatter.write_dl(rows)
        super().format_options(ctx, formatter)


reading_options: Callable[[F], F] = together(
    text_options,
    click.option("--attached", is_flag=True, help="Take the messages attached to each forward."),
    click.option(
        "--table",
        "tables",
        type=PATH,
        metavar="FILE",
        multiple=True,
        help="Labelled texts: CSV, TSV or JSON Lines.",
    ),
    click.option("--text-column", metavar="NAME|N", help="The table's column of texts."),
    click.option("--label-column", metavar="NAME|N", help="The table's column of labels."),
)


class Reading(NamedTuple):
    """How to read what the arguments name. Its fields are the `reading_options`."""

    as_text: bool = False
    encoding: str = "utf-8"
    attached: bool = False
    tables: Sequence[str] = ()
    text_column: str | None = None
    label_column: str | None = None

    def items(
        self, found: Iterable[tuple[str | None, File]], *, only_live: bool = False
    ) -> Iterator[Item]:
        """Yield the messages or texts in some files, each with its file's label.

        With `only_live`, mail that is deleted, or that Gmail files elsewhere, comes as LeftOut.
        """
        if self.as_text and self.attached:
            raise click.UsageError("--attached reads mail, so it cannot go with --text")
        for label, file in found:
            for item in self._items_in(file, only_live=only_live):
                item = item._replace(label=label)
                is_singled_out = file.is_named and item.source == file.path
                if only_live and not is_singled_out:
                    item = _unless_gmail_disagrees(item)
                if self.attached:
                    yield from files.attached(item)
                else:
                    yield item

    def _items_in(self, file: File, *, only_live: bool) -> Iterable[Item]:
        """Read one file or IMAP folder, as mail or as a text."""
        if imapurl.is_url(file.path):
            from spamnb.cli import remote

            if self.as_text:
                raise click.UsageError("an IMAP folder holds mail, so drop --text")
            return remote.messages(file.path, settings(), only_live=only_live)
        if self.as_text:
            return texts.whole(file, self.encoding)
        return files.live_messages(file) if only_live else files.messages(file)

    def rows(self) -> Iterator[Item]:
        """Return the rows of the tables.

        They are checked now, so that a fault in one stops the command before it learns.
        """
        from spamnb.sources import rows as tables

        columns = tables.Columns(self.text_column, self.label_column)
        readings = []
        for path in self.tables:
            try:
                spool = texts.spooled(path, self.encoding, tables.MAX_TABLE_BYTES)
                found = tables.read(spool, path, columns, partial(complain, path))
                labels = Counter(row.label for row in found if row.label).most_common()
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
            if len({label for label, _ in labels} - {SPAM, HAM}) > MOST_LABELS:
                raise InputError(
                    f"{path}: it has {len(labels):,} labels, and the limit is {MOST_LABELS:,}. "
                    "Was a column of ids taken for them? Name the right one with --label-column"
                )
            # A misspelt label would otherwise become a label of its own unnoticed.
            counts = ", ".join(f"{count} {label}" for label, count in labels)
            complain(path, f"rows by label: {counts or 'none'}")
            readings.append(tables.read(spool, path, columns, lambda _: None))
        return chain.from_iterable(readings)


def _or_stdin(paths: Sequence[str]) -> Sequence[str]:
    if not paths and sys.stdin.isatty():
        click.echo("Reading standard input; press Ctrl-D to end, or name a PATH.", err=True)
    return paths or [STDIN]


def unlabelled(paths: Sequence[str]) -> list[tuple[None, File]]:
    """List the files under some paths, in the shape that `labelled` gives."""
    return [(None, file) for path in _or_stdin(paths) for file in folders.find(path)]


def labelled(
    words: Sequence[str], *, is_mail: bool, takes_sent: bool = False
) -> list[tuple[str, File]]:
    """List the files under arguments such as `--spam A B --ham C`, each with its label."""
    found = []
    for label, paths in _paths_by_label(words, is_mail=is_mail, takes_sent=takes_sent):
        skips = partial(_is_unfit, label) if is_mail else None
        for path in _or_stdin(paths):
            listed = list(folders.find(path, skips))
            live = [file for file in listed if file.is_named or not _is_deleted(file.path)]
            if len(live) < len(listed):
                complain(path, f"left out {len(listed) - len(live)} flagged as deleted")
            elif not listed:
                complain(path, "holds no messages")
            found += [(label, file) for file in live]
    return found


def _paths_by_label(
    words: Sequence[str], *, is_mail: bool, takes_sent: bool
) -> list[tuple[str, list[str]]]:
    """Parse the arguments into labels, each with the paths that follow it."""
    groups: list[tuple[str, list[str]]] = []
    remaining = iter(words)
    for word in remaining:
        option, equals, value = word.partition("=")
        if option in ("--spam", "--ham"):
            groups.append((option.removeprefix("--"), [value] if equals else []))
        elif option == "--sent" and takes_sent:
            groups.append((SENT, [value] if equals else []))
        elif option == "--label":
            name = value if equals else next(remaining, None)
            if name is None or name == STDIN or name.startswith("--"):
                raise click.UsageError("--label needs a NAME")
            groups.append((label_named(name), []))
        elif word.startswith("-") and word != STDIN:
            import difflib  # slow to import

            close = difflib.get_close_matches(option, _SUGGESTED_OPTIONS)
            raise click.NoSuchOption(option, possibilities=close[:1])
        elif is_mail and word.lower().endswith((".csv", ".tsv", ".jsonl")):
            raise click.UsageError(f"{word} is a table, with labels of its own; use --table {word}")
        elif groups:
            _, paths = groups[-1]
            paths.append(word)
        else:
            raise click.UsageError(f"put --spam, --ham or --label NAME before {word}")
    if len(groups) > 1 and not all(paths for _, paths in groups):
        raise click.UsageError("with several labels each needs a PATH; use - for standard input")
    return groups


def _is_deleted(path: str) -> bool:
    from spamnb.mailbox.maildir.names import letters_of

    return "T" in letters_of(os.path.basename(path))


def _is_unfit(label: str, path: str) -> bool:
    """Say whether a subfolder's name rules it out for a label, and if so tell the user.

    `--ham ~/Mail` must not teach that the Junk folder inside it is good.
    """
    from spamnb.mailbox.roles import Role, guess

    name = os.path.basename(path).removesuffix(".sbd").removesuffix(".mbox")
    is_mailbox = "." not in name or os.path.isdir(path)
    role = guess([name]) if is_mailbox else None
    if role == Role.SUSPECT:
        is_unfit = label == "ham"
    else:
        is_unfit = role in (Role.JUNK, Role.TRASH, Role.IGNORE) and label != "spam"
    if is_unfit:
        complain(path, f"left out; name it by itself to teach it as {label.lower()}")
    return is_unfit


def _unless_gmail_disagrees(item: Item) -> Item:
    """Leave out a message if its Gmail labels contradict the label that it was given.

    Gmail's export holds all the folders in one mbox, and names them in a header.
    """
    raw = item.content
    if not isinstance(raw, bytes) or b"\nX-Gmail-Labels:" not in raw[:_LABELS_WITHIN]:
        return item
    from spamnb.mailbox.roles import Role, guess

    head = fields.fields_of(canonical(raw[:_LABELS_WITHIN]), ("x-gmail-labels",))
    listed = fields.text_of(head.get("x-gmail-labels", [b""])[0])
    names = re.sub('"[^"]*"', "", listed).split(",")  # Gmail's own have no quotes
    roles = {guess([name.strip()]) for name in names}
    if item.label == SENT and Role.SENT not in roles:
        return item._replace(content=LeftOut("that Gmail does not label as Sent"))
    if item.label not in ("spam", SENT) and roles & {Role.JUNK, Role.TRASH}:
        return item._replace(content=LeftOut("that Gmail labels as Spam or Trash"))
    return item


def only_item(path: str, reading: Reading) -> Item:
    """Load the one message at a path. Raise InputError if it holds none, or several."""
    found = reading.items(unlabelled([path]))
    item = next(found, None)
    another = next(found, None)
    if not item or another:
        raise InputError(
            f"{path} holds {'several messages' if item else 'no message'}; name just one"
        )
    try:
        return item._replace(content=files.load(item).content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
