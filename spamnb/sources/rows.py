"""Labelled texts from CSV, TSV or JSON Lines, as programs and spreadsheets save them. No I/O."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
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
_LINE_END = re.compile(r"\r\n|[\r\n]")
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_NAME_THE_COLUMNS = "name them with --text-column and --label-column"


class Columns(NamedTuple):
    """Each is a heading, or a number from 1, or None to be guessed."""

    text: str | None = None
    label: str | None = None


class _TableRow(NamedTuple):
    line: int
    cells: list[str]


def read(file: IO[str], name: str, columns: Columns, say: Callable[[str], None]) -> Iterator[Item]:
    """Yield an item for every row that is not empty. `say` is told of each guess.

    The guesses are made from a sample. `file` must leave its line ends as they are.
    """
    file.seek(0)
    sample = file.read(_SAMPLE_CHARS) + file.readline()
    file.seek(0)
    is_json = name.endswith((".jsonl", ".ndjson")) or re.match(r'\s*(?:\[\s*)?\{\s*"', sample)
    if is_json and sample.lstrip().startswith("["):
        raise InputError("this is one JSON array; write an object a line, as `jq -c '.[]'` does")
    repeats: Counter[int] = Counter()
    for line, *fields in (
        _json_rows(file, columns) if is_json else _csv_rows(file, sample, columns, say)
    ):
        source = f"{name}:{line}"
        (text, label) = fields
        try:
            if isinstance(text, InputError):
                raise text
            if not text.strip() or not str(label).strip():
                raise InputError(
                    f"the row has no {'label' if text.strip() else 'text'}; fill it in"
                )
            words = int(text_identity(text)[:15], 16)
            yield Item(source, text, label_named(str(label)), repeats[words])
            repeats[words] += 1
        except (InputError, ConfigError) as error:
            yield Item(source, InputError(str(error)))


_Fields = tuple[int, str | InputError, str]


def _folded(heading: str) -> str:
    return " ".join(heading.replace("_", " ").split()).casefold()


def _locate(headings: list[str], wanted: str | None, usual: tuple[str, ...]) -> int | None:
    folded = [_folded(heading) for heading in headings]
    for name in [_folded(wanted)] if wanted else usual:
        if folded.count(name) > 1:
            raise InputError(f"two columns are headed {name}; rename one, or pass its number")
        if name in folded:
            return folded.index(name)
    return None


def _json_rows(lines: Iterable[str], columns: Columns) -> Iterator[_Fields]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, parse_int=str, parse_float=str)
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
            yield number, values[text] or "", "" if values[label] is None else str(values[label])


def _csv_rows(
    file: IO[str], sample: str, columns: Columns, say: Callable[[str], None]
) -> Iterator[_Fields]:
    rest = (row for row in _parse(file, sample) if any(map(str.strip, row.cells)))
    rows = list(islice(rest, min(sample.count("\n") + sample.count("\r") + 1, _SAMPLE_ROWS)))
    if not rows:
        raise InputError("the table is empty")
    if (
        max(len(row.cells) for row in rows[:_TITLE_ROWS]) > _MOST_COLUMNS
        or _usual_width(rows) > _MOST_COLUMNS
    ):
        raise InputError(f"it has over {_MOST_COLUMNS} columns; keep only the text and the label")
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
    csv.field_size_limit(MAX_TEXT_BYTES)
    if hint := re.match(r'"?sep=(.)"?\r?(?=\n)', sample):  # Excel's
        delimiter = hint[1]
        sample = sample[hint.end() :]
        file.read(hint.end())
    else:
        delimiter = max("\t,;|", key=lambda candidate: _evenness(sample[: 1 << 18], candidate))
    if delimiter == "\t" and (cell := _plain_tsv(sample)):
        for number, text in enumerate(file, 1):
            yield _TableRow(number, list(map(cell, text.rstrip("\r\n").split("\t"))))
        return
    reader = _reader(file, delimiter, strict=True)
    line = 1
    try:
        for cells in reader:
            yield _TableRow(line, cells)
            line = reader.line_num + 1  # type: ignore[attr-defined]
    except csv.Error as error:
        raise InputError(
            f'line {line} has a stray quote; put the cell in quotes and write each " in it as ""'
        ) from error


def _reader(content: str | IO[str], delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    lines = io.StringIO(content, newline="") if isinstance(content, str) else content
    return csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=True)


def _evenness(sample: str, delimiter: str) -> float:
    """The true delimiter gives the most rows of one width, above one."""
    if delimiter == "\t" and _plain_tsv(sample.rpartition("\n")[0] or sample):
        return 2
    widths = [len(cells) for cells in _reader(sample, delimiter, strict=False) if cells]
    return max(Counter(n for n in widths if n > 1).values(), default=0) / max(len(widths), 1)


def _plain_tsv(content: str) -> Callable[[str], str] | None:
    """If each line is a row, so that a lone quote is only a character, say how to read a cell."""
    lines = enumerate(_LINE_END.split(content), 1)
    rows = [_TableRow(number, line.split("\t")) for number, line in lines if line.strip()]
    width = _usual_width(rows)
    uneven = [row for row in rows if len(row.cells) != width]
    cut = any(cell.count('"') % 2 for row in uneven for cell in row.cells)
    if width < 2 or cut or 2 * len(uneven) >= len(rows):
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
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _find_headings(rows: list[_TableRow], columns: Columns) -> tuple[int, int, int] | None:
    """Return the number of rows up to and including the headings, and the two columns."""
    for number, (_, cells) in enumerate(rows[:_TITLE_ROWS], 1):
        text = _locate(cells, columns.text, _TEXT_NAMES)
        label = _locate(cells, columns.label, _LABEL_NAMES)
        if label is not None and any(
            row.cells[label:][:1] == [cells[label]] != row.cells
            for row in rows[number:50]
            if row.cells != cells
        ):
            label = None  # a value such as "spam", not a heading
        if text is None and label is None:
            continue
        text = _numbered(columns.text, len(cells)) if text is None else text
        label = _numbered(columns.label, len(cells)) if label is None else label
        filled = {n for n, cell in enumerate(cells) if cell.strip()}
        if len(filled) == 2 and _folded(cells[label or 0]) != "spam":  # one names the other
            if text is None and not columns.text:
                text = min(filled - {label})
            elif label is None and not columns.label:
                label = min(filled - {text})
        if text is not None and label is not None and text != label:
            return number, text, label
    return None


def _numbered(wanted: str | None, width: int) -> int | None:
    return int(wanted) - 1 if wanted and wanted.isdecimal() and 0 < int(wanted) <= width else None


def _guess_columns(
    rows: list[_TableRow], columns: Columns, say: Callable[[str], None]
) -> tuple[int, int, int]:
    """Without known headings there must be numbers, two columns, or one of spam and ham."""
    width = _usual_width(rows)
    titles = next((n for n, row in enumerate(rows) if sum(map(bool, row.cells)) > 1), 0)
    first = rows[titles].cells
    body = [row.cells + [""] * width for row in rows[titles:]]
    text = _numbered(columns.text, width)
    label = _numbered(columns.label, width)
    filled = [
        n for n in range(width) if 2 * sum(bool(cells[n].strip()) for cells in body) > len(body)
    ]
    filled.sort(key=lambda n: sum(len(cells[n]) for cells in body))
    telling = [n for n in filled if {_folded(cells[n]) for cells in body[1:]} == {"spam", "ham"}]
    if (len(filled) == 2 or len(telling) == 1) and not (columns.text or columns.label):
        label = (telling or filled)[0]
        text = filled[-1]
    for wanted in filter(None, columns):
        if not _numbered(wanted, width) and _locate(first, wanted, ()) is None:
            raise InputError(f"no column is {wanted}; choose among {first[:9]}")
    if text is None or label is None or text == label:
        raise InputError(
            f"cannot find the text and the label among {first[:9]}; {_NAME_THE_COLUMNS}"
        )
    labels = Counter(_folded(cells[label]) for cells in body)
    is_alone = labels[_folded(body[0][label])] == 1 and _folded(body[0][label]) not in (
        "spam",
        "ham",
    )
    has_heading = is_alone and len(body[0][text].split()) <= 2 and len(labels) < len(body)
    say(f"labels are in column {label + 1} and texts in column {text + 1}")
    for row in rows[: titles + has_heading]:
        say(f"line {row.line} is taken as a title or headings")
    del rows[: titles + has_heading]
    return 0, text, label
