"""Labelled texts from CSV, TSV or JSON Lines, as programs and spreadsheets save them. No I/O."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, NamedTuple

from spamnb.config import label_named
from spamnb.errors import ConfigError, InputError
from spamnb.sources import Item
from spamnb.text.transport import MAX_TEXT_BYTES, text_identity

MAX_TABLE_BYTES = 200 << 20
_TEXT_NAMES = ("text", "message", "body", "comment", "content", "sms", "review", "description")
_LABEL_NAMES = ("label", "class", "category", "target", "tag", "type", "spam")
_TITLE_ROWS = 10
_SAMPLE_ROWS = 5000
_SAMPLE_CHARS = 2 << 20
_MOST_COLUMNS = 1000
_LONG_LINE_CHARS = 100_000
_DELIMITERS = "\t,;|"
_TOO_WIDE = f"has over {_MOST_COLUMNS} columns; keep only the text and the label"
_TOO_LONG = f"is over the limit of {MAX_TEXT_BYTES >> 20} MiB for a row; shorten it"
_LINE_END = re.compile(r"\r\n|[\r\n]")
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_NAME_THE_COLUMNS = "name them with --text-column and --label-column"


class Columns(NamedTuple):
    """The two columns to read. Each is a heading, or a number from 1, or None to be guessed."""

    text: str | None = None
    label: str | None = None


class _TableRow(NamedTuple):
    """A row's cells, and the line of the file on which it begins."""

    line: int
    cells: list[str]


def read(file: IO[str], name: str, columns: Columns, say: Callable[[str], None]) -> Iterator[Item]:
    """Yield an item for every row that is not empty. `say` is told of each guess.

    The guesses are made from a sample. `file` must leave its line ends as they are.
    """
    _require_bounded_lines(file)
    file.seek(0)
    sample = file.read(_SAMPLE_CHARS) + file.readline()
    file.seek(0)
    is_json = name.endswith((".jsonl", ".ndjson")) or re.match(r'\s*(?:\[\s*)?\{\s*"', sample)
    if is_json and sample.lstrip().startswith("["):
        raise InputError("this is one JSON array; write an object a line, as `jq -c '.[]'` does")
    repeats: Counter[int] = Counter()
    rows = _json_rows(file, columns) if is_json else _csv_rows(file, sample, columns, say)
    for line, text, label in rows:
        source = f"{name}:{line}"
        try:
            if isinstance(text, InputError):
                raise text
            if not text.strip():
                raise InputError("the row has no text; fill it in")
            if not label.strip():
                raise InputError("the row has no label; fill it in")
            text_hash = int(text_identity(text)[:15], 16)
            yield Item(source, text, label_named(label), repeats[text_hash])
            repeats[text_hash] += 1
        except (InputError, ConfigError) as error:
            yield Item(source, InputError(str(error)))


def _require_bounded_lines(file: IO[str]) -> None:
    """Refuse a line that is too long, or has far too many cells, before anything splits it."""
    file.seek(0)
    for number, line in enumerate(iter(partial(file.readline, MAX_TEXT_BYTES + 1), ""), 1):
        if len(line) < _LONG_LINE_CHARS:
            continue
        if '"' not in line and max(map(line.count, _DELIMITERS)) > len(line) / 4:
            raise InputError(f"line {number} {_TOO_WIDE}")
        if len(line) > MAX_TEXT_BYTES:
            raise InputError(f"line {number} {_TOO_LONG}")


_Fields = tuple[int, str | InputError, str]  # a row's line, its text or its fault, and its label


def _folded(heading: str) -> str:
    return " ".join(heading.replace("_", " ").split()).casefold()


def _locate(headings: list[str], wanted: str | None, usual: tuple[str, ...]) -> int | None:
    """Return the index of the heading `wanted`, or without one of the first `usual` name."""
    folded = [_folded(heading) for heading in headings]
    names = (_folded(wanted),) if wanted else usual
    for name in names:
        if folded.count(name) > 1:
            raise InputError(f"two columns are headed {name}; rename one, or pass its number")
        if name in folded:
            return folded.index(name)
    return None


def _json_rows(lines: Iterable[str], columns: Columns) -> Iterator[_Fields]:
    """Read JSON Lines. The keys are looked up afresh in each object."""
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            # pandas writes NaN for a missing value.
            record = json.loads(line, parse_int=str, parse_float=str, parse_constant=lambda _: None)
            keys = list(record.keys())
            values = list(record.values())
        except (ValueError, AttributeError, RecursionError):
            yield number, InputError("not a JSON object; write one object a line"), ""
            continue
        text = _locate(keys, columns.text, _TEXT_NAMES)
        label = _locate(keys, columns.label, _LABEL_NAMES)
        if text is None or label is None:
            yield number, InputError(f"no text and label among {keys[:9]}; {_NAME_THE_COLUMNS}"), ""
        elif isinstance(values[text], list | dict | bool) or isinstance(values[label], list | dict):
            yield number, InputError("the text and the label must each be one string"), ""
        else:
            spelt_label = "" if values[label] is None else str(values[label])
            yield number, values[text] or "", spelt_label


def _csv_rows(
    file: IO[str], sample: str, columns: Columns, say: Callable[[str], None]
) -> Iterator[_Fields]:
    """Read CSV or TSV, finding the headings and the two columns from the first rows."""
    rest = (row for row in _parse(file, sample) if any(map(str.strip, row.cells)))
    most_lines = sample.count("\n") + sample.count("\r") + 1
    rows = list(islice(rest, min(most_lines, _SAMPLE_ROWS)))
    if not rows:
        raise InputError("the table is empty")
    widest_at_top = max(len(row.cells) for row in rows[:_TITLE_ROWS])
    if widest_at_top > _MOST_COLUMNS or _usual_width(rows) > _MOST_COLUMNS:
        raise InputError(f"it {_TOO_WIDE}")
    start, text, label = _find_headings(rows, columns) or _guess_columns(rows, columns, say)
    for row in rows[: max(start - 1, 0)]:
        say(f"line {row.line} is taken as a title")
    heading = rows[start - 1].cells if start else None
    width = len(heading) if heading else _usual_width(rows)
    for line, cells in chain(rows[start:], rest):
        if any(map(str.strip, cells[width:])):
            yield line, InputError(f"more than {width} cells; put quotes around the text"), ""
        elif cells == heading:
            say(f"line {line} repeats the headings")
        else:
            cells += [""] * (max(text, label) + 1 - len(cells))
            yield line, cells[text], cells[label]


def _parse(file: IO[str], sample: str) -> Iterator[_TableRow]:
    """Yield a table's rows, cut at the delimiter that suits the sample best."""
    csv.field_size_limit(MAX_TEXT_BYTES)
    if hint := re.match(r'"?sep=(.)"?\r?(?=\n)', sample):  # Excel's
        delimiter = hint[1]
        sample = sample[hint.end() :]
        file.read(hint.end())
    else:
        delimiter = max(_DELIMITERS, key=lambda candidate: _evenness(sample[: 1 << 18], candidate))
    read_cell = _plain_tsv(sample) if delimiter == "\t" else None
    if read_cell:
        for number, text in enumerate(file, 1):
            yield _TableRow(number, list(map(read_cell, text.rstrip("\r\n").split("\t"))))
        return
    reader = _reader(file, delimiter, strict=True)
    line = 1
    try:
        for cells in reader:
            yield _TableRow(line, cells)
            line = reader.line_num + 1  # type: ignore[attr-defined]
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(f"line {line} {_TOO_LONG}, or close its quotes") from error
        raise InputError(
            f'line {line} has a stray quote; put the cell in quotes and write each " in it as ""'
        ) from error


def _reader(content: str | IO[str], delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    lines = io.StringIO(content, newline="") if isinstance(content, str) else content
    return csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=True)


def _evenness(sample: str, delimiter: str) -> float:
    """Score a delimiter. The true one gives the most rows of one width, above one."""
    if delimiter == "\t" and _plain_tsv(sample.rpartition("\n")[0] or sample):
        return 2  # more than any share of the rows
    widths = [len(cells) for cells in _reader(sample, delimiter, strict=False) if cells]
    rows_by_width = Counter(width for width in widths if width > 1)
    return max(rows_by_width.values(), default=0) / max(len(widths), 1)


def _plain_tsv(content: str) -> Callable[[str], str] | None:
    """Return a reader of cells if each line is a row, so a lone quote is only a character."""
    lines = enumerate(_LINE_END.split(content), 1)
    rows = [_TableRow(number, line.split("\t")) for number, line in lines if line.strip()]
    width = _usual_width(rows)
    uneven = [row for row in rows if len(row.cells) != width]
    has_cut_cell = any(cell.count('"') % 2 for row in uneven for cell in row.cells)
    if width < 2 or has_cut_cell or 2 * len(uneven) >= len(rows):
        return None
    if uneven and any(re.fullmatch(r'"(?:[^"]|"")*+', row.cells[-1]) for row in rows):
        return None if _is_strict_tsv(content) else str
    return _unquoted


def _is_strict_tsv(content: str) -> bool:
    try:
        return bool(list(_reader(content, "\t", strict=True)))
    except csv.Error:
        return False


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _usual_width(rows: list[_TableRow]) -> int:
    """Return the commonest number of cells in a row, and of a tie the larger."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _find_headings(rows: list[_TableRow], columns: Columns) -> tuple[int, int, int] | None:
    """Return the number of rows up to and including the headings, and the two columns."""
    for number, (_, cells) in enumerate(rows[:_TITLE_ROWS], 1):
        text = _locate(cells, columns.text, _TEXT_NAMES)
        label = _locate(cells, columns.label, _LABEL_NAMES)
        if label is not None and _recurs(cells, label, rows[number:50]):
            label = None  # a value such as "spam", not a heading
        if text is None and label is None:
            continue
        if text is None:
            text = _numbered(columns.text, len(cells))
        if label is None:
            label = _numbered(columns.label, len(cells))
        filled = {n for n, cell in enumerate(cells) if cell.strip()}
        if len(filled) == 2 and _folded(cells[label or 0]) != "spam":  # one names the other
            if text is None and not columns.text:
                text = min(filled - {label})
            elif label is None and not columns.label:
                label = min(filled - {text})
        if text is not None and label is not None and text != label:
            return number, text, label
    return None


def _recurs(cells: list[str], column: int, later_rows: list[_TableRow]) -> bool:
    """Say whether a later row has the same value in `column`, and is no repeat of the headings."""
    value = cells[column]
    return any(
        column < len(row.cells) and row.cells[column] == value
        for row in later_rows
        if row.cells not in (cells, [value])
    )


def _numbered(wanted: str | None, width: int) -> int | None:
    """Return the index of a column that was named by its number, if the table has it."""
    if wanted and wanted.isdecimal() and 0 < int(wanted) <= width:
        return int(wanted) - 1
    return None


def _guess_columns(
    rows: list[_TableRow], columns: Columns, say: Callable[[str], None]
) -> tuple[int, int, int]:
    """Answer as `_find_headings` does, for a table that has no known headings.

    There must be numbers, two columns, or one of spam and ham. Titles and headings are deleted
    from `rows`, so none is left to skip.
    """
    width = _usual_width(rows)
    titles = next((n for n, row in enumerate(rows) if sum(map(bool, row.cells)) > 1), 0)
    first = rows[titles].cells
    body = [row.cells + [""] * width for row in rows[titles:]]
    if columns.text or columns.label:
        text = _numbered(columns.text, width)
        label = _numbered(columns.label, width)
    else:
        text, label = _columns_by_content(body, width)
    for wanted in filter(None, columns):
        if not _numbered(wanted, width) and _locate(first, wanted, ()) is None:
            raise InputError(f"no column is {wanted}; choose among {first[:9]}")
    if text is None or label is None or text == label:
        raise InputError(
            f"cannot find the text and the label among {first[:9]}; {_NAME_THE_COLUMNS}"
        )
    skipped = titles + 1 if _begins_with_headings(body, text, label) else titles
    say(f"labels are in column {label + 1} and texts in column {text + 1}")
    for row in rows[:skipped]:
        say(f"line {row.line} is taken as a title or headings")
    del rows[:skipped]
    return 0, text, label


def _columns_by_content(body: list[list[str]], width: int) -> tuple[int | None, int | None]:
    """Guess the columns of the text, which is the longest, and of the label."""

    def is_mostly_filled(column: int) -> bool:
        return 2 * sum(1 for cells in body if cells[column].strip()) > len(body)

    def is_spam_or_ham(column: int) -> bool:
        return {_folded(cells[column]) for cells in body[1:]} == {"spam", "ham"}

    filled = list(filter(is_mostly_filled, range(width)))
    filled.sort(key=lambda column: sum(len(cells[column]) for cells in body))
    labelled = list(filter(is_spam_or_ham, filled))
    if len(filled) != 2 and len(labelled) != 1:
        return None, None
    return filled[-1], labelled[0] if labelled else filled[0]


def _begins_with_headings(body: list[list[str]], text: int, label: int) -> bool:
    """Say whether the first row has a short text and a label of its own, while others repeat."""
    labels = Counter(_folded(cells[label]) for cells in body)
    first_label = _folded(body[0][label])
    is_alone = labels[first_label] == 1 and first_label not in ("spam", "ham")
    return is_alone and len(body[0][text].split()) <= 2 and len(labels) < len(body)
